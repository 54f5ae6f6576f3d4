# The default suite, with more sizes, float64, magnitude and complex output, log-mel and a training step.
version: 1
devices: [cpu, cuda]
dtypes: [float32, float64]
input: {batch: 8, samples: 64000}
benchmarks:
  spectrogram:
    transform: spectrogram
    implementations: &spectrograms
      torchaudio: torchaudio.transforms:Spectrogram
      builtin: spectrobench.builtin:Spectrogram
    params:
      # 255 and 441 are odd; 251 and 1021 are prime.
      n_fft: [200, 251, 255, 256, 400, 441, 512, 1021, 1024, 2048, 4096, 8192]
  magnitude:
    transform: spectrogram
    implementations: *spectrograms
    params: {n_fft: [400, 1024, 4096], power: 1}
  complex:
    transform: spectrogram
    implementations: *spectrograms
    params: {n_fft: [400, 1024, 4096], power: complex}
  mel:
    transform: mel_spectrogram
    implementations: &mels
      torchaudio: torchaudio.transforms:MelSpectrogram
      builtin: spectrobench.builtin:MelSpectrogram
    params:
      n_fft: [200, 256, 400, 512, 1024, 2048, 4096, 8192]  # torchaudio's bank is wrong at odd sizes
      n_mels: 40
  log_mel:
    transform: log_mel
    implementations: *mels
    params: {n_fft: [400, 1024, 4096], n_mels: 64}
    log: {offset: 1e-8, base: e}
  spectral_loss:
    transform: spectral_loss
    implementations: *mels
    params: {n_fft: 200, n_mels: 64}
    layers: [200, 150, 200]
