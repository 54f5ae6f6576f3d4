# A first look, on short clips at two FFT sizes.
version: 1
devices: [cpu, cuda]
input: {batch: 2, samples: 16000}
benchmarks:
  quick_spectrogram:
    transform: spectrogram
    params:
      n_fft: [400, 1024]
  quick_mel:
    transform: mel_spectrogram
    implementations:
      torchaudio: torchaudio.transforms:MelSpectrogram
      builtin: spectrobench.builtin:MelSpectrogram
    params:
      n_fft: [400, 1024]
      n_mels: 40
