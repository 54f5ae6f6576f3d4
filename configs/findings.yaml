# Defects of real libraries. This suite is meant to exit 1; docs/findings.md explains each one.
version: 1
input: {batch: 2, samples: 16000}
benchmarks:
  odd_mel_bank:
    transform: mel_spectrogram
    params: {n_fft: 255, n_mels: 40}
  subnormal_tail:  # also warns about the empty bands of torchaudio's defaults
    transform: mel_spectrogram
    extra_checks: [subnormals]
  second_order_at_silence:
    transform: spectrogram
    params: {n_fft: 16}
    input: {samples: 64}
    extra_checks: [second_order_at_silence]
  singular_power:
    transform: spectrogram
    params: {n_fft: 16, power: 0.5}
    input: {samples: 64}
  float16_overflow:
    transform: mel_spectrogram
    params: {n_fft: 1024, n_mels: 64}
    modes: [float16]
  nan_at_silence:  # needs the `libraries` extra
    transform: mel_spectrogram
    implementations:
      nnaudio:
        factory: spectrobench.configs.adapters:nnaudio_mel
        unsupported: [float64, ranks]
    params: {n_fft: 512, n_mels: 40}
  mel_at_11025_hz:
    transform: mel_spectrogram
    params: {sample_rate: 11025, n_mels: 40}
  mfcc_couples_clips:
    transform: mfcc
    params: {n_mels: 40}
    implementations:
      torchaudio: {factory: "torchaudio.transforms:MFCC", keywords: {melkwargs: {n_mels: $n_mels}}}
  whisper_couples_clips:  # needs the `front-ends` extra
    transform: whisper
    implementations:
      openai: {function: "whisper:log_mel_spectrogram", unsupported: [float64, ranks]}
  onnx_dft_at_400:  # needs the `ports` extra
    transform:
      - stft: {n_fft: 400, hop_length: 160}
      - power
      - mel: {n_mels: 64}
      - log: {floor: 1e-9}
    implementations:
      onnx_asr: {onnx: "onnx_asr:preprocessors/data/gigaam_v2.onnx"}
    known_issues:
      - case: onnx_dft_at_400
        check: levels
        probe: [16-bit integer scale, rows of very different loudness]
        reason: the model also clamps its bands at 1e9 from above, which no stage can state
  onnx_whisper_couples_clips:  # needs the `ports` extra
    transform:
      - pad: {to: 30s}
      - stft: {n_fft: 400, hop_length: 160}
      - pad: {right: -1}
      - power
      - mel: {n_mels: 80, mel_scale: slaney, norm: slaney}
      - log: {base: 10, floor: 1e-10}
      - below_peak: {range: 8}
      - affine: {scale: 0.25, shift: 1}
    implementations:
      onnx_asr: {onnx: "onnx_asr:preprocessors/data/whisper80_conv.onnx"}
  window_shrinks_to_the_clip:  # needs the `jax` extra
    transform:
      - stft: {n_fft: 256, hop_length: 128, pad_mode: constant}
      - affine: {scale: 0.0078125}
    input: {samples: 200}
    implementations:
      jax: {function: "jax.scipy.signal:stft", keywords: {padded: false}, arrays: jax, select: 2}
