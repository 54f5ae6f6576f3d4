# Front ends in other runtimes, as their authors published them. Needs the `ports` extra, and for Meyda
# Node.js and `npm install meyda`. docs/findings.md has the defects that were found in them.
version: 1
input: {batch: 2, seconds: 1}
benchmarks:
  scipy_stft:  # centred, it would fail on a clip that is shorter than the window, as `findings` shows
    transform:
      - stft: {n_fft: 512, hop_length: 128, center: false}
      - affine: {scale: 0.00390625}  # SciPy divides by the sum of the window, which is 256
    implementations:
      jax:
        function: jax.scipy.signal:stft
        keywords: {nperseg: 512, noverlap: 384, boundary: null, padded: false}
        arrays: jax
        select: 2
  parakeet:
    transform: nemo
    input: {lengths: ragged}
    implementations:
      onnx_asr: {onnx: "onnx_asr:preprocessors/data/nemo80.onnx"}
      onnx_asr_conv: {onnx: "onnx_asr:preprocessors/data/nemo80_conv.onnx"}
  wespeaker:
    transform: kaldi_fbank
    params: {num_mel_bins: 80, window_type: hamming}
    implementations:
      onnx_asr: {onnx: "onnx_asr:preprocessors/data/wespeaker.onnx", layout: frames_bands}
  ported_whisper:
    transform: whisper
    params: {n_mels: 80, padding: 0}
    implementations:
      faster_whisper:
        factory: faster_whisper.feature_extractor:FeatureExtractor
        keywords: {feature_size: $n_mels}
        call_keywords: {padding: $padding}  # its own default is 160 samples
        arrays: numpy
        one_clip: flat
  web_spectrum:
    transform:
      - stft: {n_fft: $n_fft, hop_length: $hop_length, center: false, wkwargs: {periodic: false}}
    params: {n_fft: 512, hop_length: 256}
    implementations:
      meyda:
        command: node meyda_spectrum.js {input.raw} {output.raw} $n_fft $hop_length
        layout: frames_bands
