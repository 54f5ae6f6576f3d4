"""Small ONNX front ends, right and wrong."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

N_FFT, HOP = 64, 16
PARAMS = {"n_fft": N_FFT, "hop_length": HOP}
BINS = N_FFT // 2 + 1


class Graph:
    """`graph.Mul(x, 2.0)` adds a node and returns the name of its output. Numbers and arrays become initializers."""

    def __init__(self, dtype=np.float32):
        self.dtype = dtype  # of real constants
        self.nodes, self.initializers, self.inputs, self.outputs = [], [], [], []

    def __getattr__(self, operator):
        def add(*operands, **attributes):
            name = f"{operator}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, list(map(self._named, operands)), [name], **attributes))
            return name

        return add

    def input(self, name, shape, dtype=None):
        self.inputs.append(helper.make_tensor_value_info(name, self._type(dtype), shape))
        return name

    def output(self, name, value, shape=None, dtype=None):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, self._type(dtype), shape))

    def cast(self, value, dtype):
        return self.Cast(value, to=self._type(dtype))

    def save(self, path, **options):
        graph = helper.make_graph(self.nodes, "front end", self.inputs, self.outputs, self.initializers)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), path, **options)
        return path

    def _type(self, dtype):
        return helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))

    def _named(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        name = f"constant_{len(self.initializers)}"
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.initializers.append(numpy_helper.from_array(array, name))
        return name


def hann(n_fft=N_FFT, periodic=True):
    return np.hanning(n_fft + 1)[:-1] if periodic else np.hanning(n_fft)


def spectrum(graph, x, window=None, pad_mode="reflect", hop=HOP):
    """Map (batch, samples) to (batch, frames, bins, 2), with ONNX's own STFT."""
    window = hann() if window is None else window
    padded = graph.Pad(x, [0, len(window) // 2] * 2, mode=pad_mode)
    return graph.STFT(graph.Unsqueeze(padded, [2]), hop, window, len(window))


def power(graph, x, **options):
    """Map (batch, samples) to (batch, bins, frames)."""
    return graph.Transpose(graph.ReduceSumSquare(spectrum(graph, x, **options), [3], keepdims=0), perm=[0, 2, 1])


def power_by_convolution(graph, x):
    """Compute the same as `power`, as exporters do for runtimes that lack an STFT."""
    basis = np.fft.rfft(np.diag(hann()), axis=1).T[:, None]
    padded = graph.Unsqueeze(graph.Pad(x, [0, N_FFT // 2] * 2, mode="reflect"), [1])
    real, imaginary = (graph.Conv(padded, part, strides=[HOP]) for part in (basis.real, basis.imag))
    return graph.Add(graph.Mul(real, real), graph.Mul(imaginary, imaginary))


def spectrogram(shape=("batch", "samples"), dtype=np.float32, compute=power, **options):
    """Make a model whose input has this shape. It reshapes that to (batch, samples) itself."""
    graph = Graph(dtype)
    x = graph.input("audio", shape)
    if shape is not None and len(shape) != 2:
        x = graph.Reshape(x, [1 if len(shape) == 1 else 0, -1])
    y = compute(graph, x, **options)
    graph.output("power", graph.Squeeze(y, [0]) if shape is not None and len(shape) == 1 else y)
    return graph


def with_lengths(rows="batch", name="audio_lens", dtype=np.int64, masks=True, more_frames=1):
    """Make a model that zeroes the padding of each clip, and also returns each clip's number of frames."""
    graph = Graph()
    x = graph.input("audio", [rows, "samples"])
    lengths = graph.cast(graph.input(name, [rows], dtype), np.int64)
    positions = graph.Range(0, graph.Squeeze(graph.Shape(x, start=1)), 1)
    masked = graph.Where(graph.Less(positions, graph.Unsqueeze(lengths, [1])), x, 0.0)
    graph.output("frames", graph.Add(graph.Div(lengths, HOP), more_frames), [rows], np.int64)
    graph.output("power", power(graph, masked if masks else x))
    return graph


def loss(rows="batch"):
    """Make the mean absolute difference between the power spectrograms of an estimate and its target."""
    graph = Graph()
    estimate, target = (power(graph, graph.input(name, [rows, "samples"])) for name in ("estimate", "target"))
    graph.output("loss", graph.ReduceMean(graph.Abs(graph.Sub(estimate, target)), keepdims=0), [])
    return graph
