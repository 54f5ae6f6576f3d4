# Other libraries, each with what it declares. Needs the `libraries` extra.
version: 1
devices: [cpu, cuda]
input: {batch: 4, samples: 16000}
benchmarks:
  library_mel:
    transform: mel_spectrogram
    implementations:
      torchaudio: torchaudio.transforms:MelSpectrogram
      nnaudio:
        factory: spectrobench.configs.adapters:nnaudio_mel
        unsupported: [float64, ranks]
    params: {n_fft: [512, 1024], n_mels: 40}
  library_magnitude:
    transform: spectrogram
    implementations:
      torchaudio: torchaudio.transforms:Spectrogram
      auraloss:
        factory: spectrobench.configs.adapters:auraloss_magnitude
        floor: {clamp: 1e-8}
        unsupported: [ranks]
    params: {n_fft: [512, 1024], power: 1}
known_issues:
  - case: library_mel/nnaudio
    check: levels
    reason: nnAudio squares a square root, so its gradient is NaN at digital silence
