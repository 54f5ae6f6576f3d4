# What people train through: losses, an inverse, and a learnable front end. Needs the `libraries` extra.
version: 1
devices: [cpu, cuda]
input: {batch: 4, samples: 16000}
benchmarks:
  stft_loss:
    transform: stft_loss
    implementations:
      auraloss: {factory: "auraloss.freq:MultiResolutionSTFTLoss", channel_axis: true}
      builtin: spectrobench.builtin:SpectralLoss
  mel_loss:
    transform: mel_loss
  inverse:
    transform: inverse_spectrogram
    params: {n_fft: [400, 1024], hop_length: {n_fft_ratio: 0.25}}
    implementations:
      torchaudio: torchaudio.transforms:InverseSpectrogram
      builtin: spectrobench.builtin:FrontEnd
  trainable_mel:
    transform: mel_spectrogram
    params: {n_fft: 512, hop_length: 256, n_mels: 40}
    parameter_gradients: true
    implementations:
      nnaudio:
        factory: nnAudio.features:MelSpectrogram
        keywords:
          {sr: $sample_rate, n_fft: $n_fft, hop_length: $hop_length, n_mels: $n_mels, htk: true, norm: null,
           trainable_mel: true, trainable_STFT: true, verbose: false}
        floor: {add: 1e-8}  # once its kernels are trainable
        unsupported: [float64, ranks]
