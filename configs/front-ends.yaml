# The front ends that people ship, in their own libraries, with no adapter. Needs the `front-ends` extra.
version: 1
devices: [cpu, cuda]
input: {batch: 4, seconds: 2}
benchmarks:
  whisper:
    transform: whisper
    implementations:
      openai: {function: "whisper:log_mel_spectrogram", peak_over: batch, unsupported: [float64]}
      builtin: spectrobench.builtin:FrontEnd
  kaldi_fbank:
    transform: kaldi_fbank
    params: {num_mel_bins: 80}
    implementations:
      torchaudio: {function: "torchaudio.compliance.kaldi:fbank", one_clip: true, layout: frames_bands}
      builtin: spectrobench.builtin:FrontEnd
  kaldi_mfcc:
    transform: kaldi_mfcc
    implementations:
      torchaudio: {function: "torchaudio.compliance.kaldi:mfcc", one_clip: true, layout: frames_bands}
      builtin: spectrobench.builtin:FrontEnd
  mfcc:  # with librosa's bank
    transform: mfcc
    params: {n_fft: 512, hop_length: 10ms, n_mels: 40, n_mfcc: 20, mel_scale: slaney, norm: slaney}
    implementations:
      torchaudio:
        factory: torchaudio.transforms:MFCC
        keywords:
          n_mfcc: $n_mfcc
          melkwargs: {n_fft: $n_fft, hop_length: $hop_length, n_mels: $n_mels, mel_scale: slaney, norm: slaney}
        channel_axis: true  # without it, its peak spans the batch
      librosa:
        function: librosa.feature:mfcc
        keywords:
          {sr: $sample_rate, n_fft: $n_fft, hop_length: $hop_length, n_mels: $n_mels, n_mfcc: $n_mfcc, pad_mode: reflect}
        arrays: numpy
        peak_over: batch
      nnaudio:
        factory: nnAudio.features:MFCC
        keywords:
          {sr: $sample_rate, n_fft: $n_fft, hop_length: $hop_length, n_mels: $n_mels, n_mfcc: $n_mfcc, verbose: false}
        unsupported: [float64, ranks]
      builtin: spectrobench.builtin:FrontEnd
  lfcc:
    transform: lfcc
    implementations:
      torchaudio: {factory: "torchaudio.transforms:LFCC", channel_axis: true}
      builtin: spectrobench.builtin:FrontEnd
  nemo:
    transform: nemo
    input: {lengths: ragged}
  vocoder_mel:
    transform: vocoder_mel
known_issues:
  - case: mfcc/nnaudio
    check: levels
    probe: non-finite gradient
    reason: nnAudio squares a square root, so its gradient is NaN at digital silence
  - case: whisper/openai
    check: life
    probe: first call was under inference_mode
    reason: openai-whisper caches its mel bank in the first call, so one under inference_mode breaks later training
