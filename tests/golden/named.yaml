# Named transforms whose defaults or keys have changed since 1698b44. named.json has their ids and hashes at that commit.
# A benchmark called `kept_...` computes what it did then, and one called `corrected_...` does not.
input: {batch: 2, samples: 4000}
benchmarks:
  kept_vocoder: {transform: vocoder_mel}
  kept_vocoder_at_its_rate: {transform: vocoder_mel, params: {sample_rate: 22050, center: false}}
  kept_vocoder_where_nyquist_is_8_khz: {transform: vocoder_mel, params: {sample_rate: [16000, 22050]}}
  kept_vocoder_with_f_max: {transform: vocoder_mel, params: {sample_rate: [22050, 24000], f_max: [8000, null]}}
  kept_loss_with_f_max: {transform: mel_loss, params: {f_max: 8000}}
  kept_loss_to_nyquist: {transform: mel_loss, params: {f_max: null}}
  kept_loss_where_nyquist_is_8_khz: {transform: mel_loss, params: {sample_rate: 16000}}
  kept_written_loss: {transform: {loss: [{distance: l1, weight: 45, of: vocoder_mel}]}}
  kept_mel_at_an_odd_rate: {transform: mel_spectrogram, params: {sample_rate: 11025, f_max: null, n_mels: 20}}
  kept_mfcc: {transform: mfcc, params: {n_mels: [40, 60], norm: [slaney, ortho], n_mfcc: [13, 20]}}
  kept_lfcc: {transform: lfcc, params: {n_fft: 512, n_filter: 60}}
  kept_kaldi_fbank: {transform: kaldi_fbank, params: {htk_compat: [true, false], energy_floor: 0}}
  kept_kaldi_mfcc: {transform: kaldi_mfcc}
  kept_nemo: {transform: nemo, params: {features: [64, 80], n_window_size: [320, 400], dither: 0}}
  kept_stft_loss: {transform: stft_loss}
  corrected_loss: {transform: mel_loss}
  corrected_loss_at_24_khz: {transform: mel_loss, params: {sample_rate: 24000, n_mels: 100}}
  corrected_vocoder_at_24_khz: {transform: vocoder_mel, params: {sample_rate: 24000}}
  corrected_vocoder_at_its_last_rate: {transform: vocoder_mel, params: {sample_rate: [22050, 44100]}}
  corrected_vocoder_at_its_first_rate: {transform: vocoder_mel, params: {sample_rate: [24000, 22050]}}
  corrected_vocoder_in_one_mapping:
    transform: vocoder_mel
    params: [{sample_rate: 24000, f_max: 8000}, {sample_rate: 44100}]
  corrected_vocoder_at_an_odd_rate: {transform: vocoder_mel, params: {sample_rate: 11025, f_max: null}}
