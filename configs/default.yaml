# torchaudio and the built-in implementation at the common FFT sizes, on eight clips of 4 s at 16 kHz.
version: 1
devices: [cpu, cuda]
input: {batch: 8, samples: 64000}
benchmarks:
  spectrogram:
    transform: spectrogram
    implementations:
      torchaudio: torchaudio.transforms:Spectrogram
      builtin: spectrobench.builtin:Spectrogram
    params:
      n_fft: &sizes [256, 400, 512, 1024, 2048, 4096]
  mel:
    transform: mel_spectrogram
    implementations:
      torchaudio: torchaudio.transforms:MelSpectrogram
      builtin: spectrobench.builtin:MelSpectrogram
    params:
      n_fft: *sizes
      n_mels: 40  # with 64, the lowest band is empty at n_fft 256
