benchmarks:
  spec:
    transform: spectrogram
    implementations:
      stock: {factory: "torchaudio.transforms:Spectrogram"}
      mine: {factory: "features:build"}
    params: {n_fft: [32, 64, 128]}
    input: {batch: 1, samples: 1000}
    devices: [cpu, cuda]
