# Kaldi's filter bank, chunk by chunk, beside a version that gets the whole clip. Needs the `streams` extra.
version: 1
input: {batch: 1, seconds: 2, chunk: [10ms, 100ms]}
benchmarks:
  online_fbank:
    transform: kaldi_fbank
    params: {num_mel_bins: 80, snip_edges: [true, false]}
    implementations:
      offline: spectrobench.builtin:FrontEnd
      builtin: {factory: "spectrobench.builtin:FrontEnd", stream: true}
      kaldi_native_fbank:
        factory: spectrobench.configs.adapters:KaldiNativeFbank
        stream: true
        arrays: numpy
        one_clip: flat
        layout: frames_bands
