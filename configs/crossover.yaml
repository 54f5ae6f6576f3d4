# From which batch size is the GPU worth it? Clips of 0.5 s, against one and four CPU threads.
version: 1
benchmarks:
  crossover:
    transform: mel_spectrogram
    params:
      n_fft: [256, 1024, 4096]
      n_mels: 40
    input:
      batch: [1, 4, 16, 64, 256]
      samples: 8000
    devices: [cpu, cuda]
    threads: [1, 4]
