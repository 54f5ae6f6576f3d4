# yaml-language-server: $schema=spectrobench.schema.json
version: 1
benchmarks:
  mel:                                  # any name that no other suite of yours uses
    transform: mel_spectrogram          # or spectrogram, log_mel, whisper, kaldi_fbank, ..., or a list of stages
    implementations:
      torchaudio: torchaudio.transforms:MelSpectrogram
      # module:name of a class or function that takes the params below as keywords,
      # and returns a callable from (batch, samples) to (batch, bins, frames):
      # mine: mylib.features:build_mel
    params:                             # torchaudio's names and defaults; a list is an axis
      n_fft: [400, 1024]
      hop_length: {n_fft_ratio: 0.25}
      n_mels: 64
    input: {batch: 4, samples: 16000}   # seeded noise; add `file: speech.wav` for a recording
    devices: [cpu, cuda]                # an absent device is skipped, unless --require names it
    dtypes: [float32]
    threads: 1

gate:
  threshold: 10                         # percent slower that blocks a release

# project:
#   paths: [python]                              # where your package is, if not at the top or in src/
#   build: python setup.py build_ext --inplace   # runs in a copy of each side

# known_issues:                         # stay visible, but keep the exit code 0
#   - {case: mel/mine, check: levels, probe: non-finite, reason: NaN gradient at digital silence}
