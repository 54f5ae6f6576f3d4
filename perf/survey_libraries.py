"""The published front ends of the survey, each with the arguments of `spectrobench identify` that name it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    name: str
    distribution: str  # whose version is reported
    arguments: str  # a keyword is written as NAME=VALUE, and one for each call as @NAME=VALUE
    rate: int = 16000

    @property
    def command_line(self) -> list[str]:
        words = ["--sample-rate", str(self.rate)]
        for word in self.arguments.split():
            if "=" not in word:
                words.append(word)
            else:
                words += ["--call-keyword", word[1:]] if word.startswith("@") else ["--keyword", word]
        return words


def _transformers(model: str, more: str = "", rate: int = 16000) -> Library:
    arguments = f"transformers:{model}FeatureExtractor {more}"
    return Library(f"transformers {model}", "transformers", arguments, rate)


def _onnx_asr(model: str) -> Library:
    return Library(f"onnx-asr {model}", "onnx-asr", f"onnx_asr:preprocessors/data/{model}.onnx")


TUNED_ON = [
    Library("torchaudio MelSpectrogram", "torchaudio", "torchaudio.transforms:MelSpectrogram n_mels=80"),
    Library("torchaudio MFCC", "torchaudio", "torchaudio.transforms:MFCC"),
    Library("torchaudio Kaldi fbank", "torchaudio", "torchaudio.compliance.kaldi:fbank --function num_mel_bins=80"),
    Library("openai-whisper", "openai-whisper", "whisper:log_mel_spectrogram --function"),
    Library(
        "nnAudio MelSpectrogram",
        "nnAudio",
        "nnAudio.features:MelSpectrogram sr=16000 n_fft=512 hop_length=160 n_mels=80",
    ),
    Library("vocos", "vocos", "vocos.feature_extractors:MelSpectrogramFeatures", 24000),
    Library("torchlibrosa Spectrogram", "torchlibrosa", "torchlibrosa.stft:Spectrogram n_fft=512 hop_length=160"),
    Library("SpeechBrain Fbank", "speechbrain", "speechbrain.lobes.features:Fbank"),
    Library("lhotse Wav2LogFilterBank", "lhotse", "lhotse.features.kaldi.layers:Wav2LogFilterBank"),
    Library(
        "librosa melspectrogram",
        "librosa",
        "librosa.feature:melspectrogram --function sr=16000 n_fft=512 hop_length=160 n_mels=80",
    ),
    Library("faster-whisper", "faster-whisper", "faster_whisper.feature_extractor:FeatureExtractor"),
    Library("python_speech_features logfbank", "python_speech_features", "python_speech_features:logfbank --function"),
    Library("sonopy mel_spec", "sonopy", "sonopy:mel_spec --function sample_rate=16000 window_stride=[400,160]"),
    Library("speechpy lmfe", "speechpy", "speechpy.feature:lmfe --function sampling_frequency=16000"),
    _transformers("Whisper"),
    _transformers("Speech2Text"),
    _transformers("AST"),
    _transformers("Gemma3nAudio"),
    _transformers("SeamlessM4T"),
    _transformers("Parakeet"),
    _transformers("Phi4Multimodal"),
    Library("JAX stft", "jax", "jax.scipy.signal:stft --function nperseg=400 noverlap=240"),
    _onnx_asr("nemo80"),
    _onnx_asr("kaldi"),
    _onnx_asr("gigaam_v2"),
    Library("torchaudio LFCC", "torchaudio", "torchaudio.transforms:LFCC"),
    Library("lhotse Wav2MFCC", "lhotse", "lhotse.features.kaldi.layers:Wav2MFCC"),
    Library("nnAudio Gammatonegram", "nnAudio", "nnAudio.features:Gammatonegram sr=16000 n_fft=512 hop_length=160"),
    Library("spafe mel_spectrogram", "spafe", "spafe.features.mfcc:mel_spectrogram --function"),
    _transformers("GraniteSpeech"),
    _transformers("UnivNet", rate=24000),
    _transformers("Lasr"),
    _onnx_asr("wespeaker"),
    Library("SciPy spectrogram", "scipy", "scipy.signal:spectrogram --function fs=16000"),
    Library("librosa mfcc", "librosa", "librosa.feature:mfcc --function sr=16000"),
    Library("python_speech_features mfcc", "python_speech_features", "python_speech_features:mfcc --function"),
    Library("SpeechBrain MFCC", "speechbrain", "speechbrain.lobes.features:MFCC deltas=false context=false"),
    _transformers("Clvp", rate=22050),
    _transformers("Gemma4Audio"),
    _transformers("VoxtralRealtime"),
    _transformers("Qwen3ASR"),
    _transformers("Inkling"),
    Library("torchaudio Kaldi spectrogram", "torchaudio", "torchaudio.compliance.kaldi:spectrogram --function"),
    Library("lhotse Wav2LogSpec", "lhotse", "lhotse.features.kaldi.layers:Wav2LogSpec"),
    Library("nnAudio MFCC", "nnAudio", "nnAudio.features:MFCC sr=16000 n_fft=512 hop_length=160"),
    Library("spafe lfcc", "spafe", "spafe.features.lfcc:lfcc --function"),
    Library("speechpy mfcc", "speechpy", "speechpy.feature:mfcc --function sampling_frequency=16000"),
    Library("SciPy stft", "scipy", "scipy.signal:stft --function fs=16000"),
    Library("librosa stft", "librosa", "librosa:stft --function"),
    _transformers("CohereAsr", "dither=0"),
    _transformers("NemotronAsrStreaming"),
    _transformers("FunAsrNano"),
    _transformers("GraniteSpeech5"),
    _onnx_asr("gigaam_v3"),
    Library(
        "torchvggish",
        "torchvggish",
        "torchvggish.mel_features:log_mel_spectrogram --function audio_sample_rate=16000 log_offset=0.01 "
        "num_mel_bins=64 lower_edge_hertz=125 upper_edge_hertz=7500",
    ),
    Library("audioflux mel_spectrogram", "audioflux", "audioflux:mel_spectrogram --function", 32000),
    Library("s3tokenizer", "s3tokenizer", "s3tokenizer:log_mel_spectrogram --function"),
    Library("beat-this", "beat-this", "beat_this.preprocessing:LogMelSpect", 22050),
    Library(
        "transformers Clap, padded with zeros",
        "transformers",
        "transformers:ClapFeatureExtractor truncation=rand_trunc padding=pad",
        48000,
    ),
]
# These were chosen after the search was last changed for a library. Move one up if the search is changed for it.
HELD_OUT = [
    Library("torchaudio Kaldi mfcc", "torchaudio", "torchaudio.compliance.kaldi:mfcc --function use_energy=true"),
    Library("lhotse Wav2Spec", "lhotse", "lhotse.features.kaldi.layers:Wav2Spec"),
    Library("nnAudio STFT", "nnAudio", "nnAudio.features:STFT n_fft=512 hop_length=160 output_format=Magnitude"),
    Library("spafe mfcc", "spafe", "spafe.features.mfcc:mfcc --function"),
    Library("python_speech_features fbank", "python_speech_features", "python_speech_features:fbank --function"),
    Library("sonopy power_spec", "sonopy", "sonopy:power_spec --function window_stride=[400,160]"),
    _transformers("Clap", "truncation=rand_trunc", rate=48000),
    _transformers("MossTranscribeDiarize"),
    _transformers("Dots3Note"),
    _onnx_asr("nemo128"),
]
LIBRARIES = TUNED_ON + HELD_OUT
