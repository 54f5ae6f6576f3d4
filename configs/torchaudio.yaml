# The transforms of torchaudio's own autograd tests: by a chain where there is one, or else by a reference.
version: 1
devices: [cpu, cuda]
input: {batch: 2, samples: 8000}
benchmarks:
  Spectrogram:
    transform: spectrogram
  MelSpectrogram:
    transform: mel_spectrogram
    params: {n_mels: 40}
  InverseSpectrogram:
    transform: inverse_spectrogram
    implementations: {torchaudio: "torchaudio.transforms:InverseSpectrogram"}
  MFCC:
    transform: mfcc
    params: {n_mels: 40}
    implementations:
      torchaudio: {factory: "torchaudio.transforms:MFCC", keywords: {melkwargs: {n_mels: $n_mels}}, channel_axis: true}
  LFCC:
    transform: lfcc
    implementations:
      torchaudio: {factory: "torchaudio.transforms:LFCC", channel_axis: true}
  MelScale:
    transform: [stft, power, mel: {n_mels: $n_mels}]
    params: {name: MelScale, n_fft: 400, power: 2, n_mels: 40}
    implementations: &behind {torchaudio: "spectrobench.configs.adapters:behind_a_spectrogram"}
  AmplitudeToDB:
    transform: [stft, power, log: {base: 10, gain: 10, floor: 1e-10}]
    params: {name: AmplitudeToDB, n_fft: 400, power: 2}
    implementations: *behind
  ComputeDeltas:
    transform: [stft, power, deltas]
    params: {name: ComputeDeltas, n_fft: 400, power: 2}
    implementations: *behind
  Resample:
    transform: {reference: "spectrobench.configs.references:resample"}
    params: {orig_freq: 16000, new_freq: [8000, 24000]}
    implementations: {torchaudio: "torchaudio.transforms:Resample"}
  Fade:
    transform: {reference: "spectrobench.configs.references:fade"}
    params: {fade_in_len: 800, fade_out_len: 1600}
    implementations: {torchaudio: "torchaudio.transforms:Fade"}
  Vol:
    transform: {reference: "spectrobench.configs.references:volume"}
    params: {gain: 0.5}
    implementations: {torchaudio: "torchaudio.transforms:Vol"}
  SpectralCentroid:
    transform: {reference: "spectrobench.configs.references:spectral_centroid"}
    params: {sample_rate: 16000, n_fft: 400}
    implementations: {torchaudio: "torchaudio.transforms:SpectralCentroid"}
  SlidingWindowCmn:
    transform: {reference: "spectrobench.configs.references:sliding_window_cmn"}
    params: {n_fft: 400, cmn_window: 12, min_cmn_window: 6}
    implementations: {torchaudio: "spectrobench.configs.adapters:sliding_window_cmn"}
  TimeStretch:
    transform: {reference: "spectrobench.configs.references:time_stretch"}
    params: {n_fft: 400, rate: 1.25}
    dtypes: float64  # it sums unwrapped phases, which in float32 is 3e-4 off after half a second
    implementations:
      torchaudio:
        factory: spectrobench.configs.adapters:behind_a_spectrogram
        keywords: {name: TimeStretch, n_fft: $n_fft, power: null, fixed_rate: $rate}
  GriffinLim:
    transform: {reference: "spectrobench.configs.references:griffin_lim"}
    params: {n_fft: 400, n_iter: 1}
    implementations: {torchaudio: "spectrobench.configs.adapters:griffin_lim"}
  InverseMelScale:
    transform: {reference: "spectrobench.configs.references:inverse_mel_scale"}
    params: {n_fft: 400, n_mels: 40}
    implementations: {torchaudio: "spectrobench.configs.adapters:inverse_mel_scale"}
known_issues:
  - case: SlidingWindowCmn
    check: quiet_cells
    reason: it keeps a running sum, so on powers a loud frame's rounding stays in the quiet ones after it
  - case: TimeStretch
    check: shapes
    probe: 2,100 frames
    reason: it sums unwrapped phases, so its error grows with the clip
  - case: InverseMelScale
    check: quiet_cells
    reason: its QR factorisation spreads a loud band's rounding over the quiet ones
  - case: Resample
    check: views
    probe: permuted leading axes
    reason: it flattens its input with `view`, which raises for permuted axes
  - case: Fade
    check: shapes
    probe: negative dimension
    reason: it asks for a tensor of negative size on a clip that is shorter than a fade
