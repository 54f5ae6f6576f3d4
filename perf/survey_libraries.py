"""The published front ends of the survey, each with the arguments of `spectrobench identify` that name it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    name: str
    distribution: str  # whose version is reported
    arguments: str  # a keyword is written as NAME=VALUE, and one for each call as @NAME=VALUE
    rate: int = 16000
    is_held_out: bool = False  # it was first run after the search had been written

    @property
    def command_line(self) -> list[str]:
        words = ["--sample-rate", str(self.rate)]
        for word in self.arguments.split():
            if "=" not in word:
                words.append(word)
            else:
                words += ["--call-keyword", word[1:]] if word.startswith("@") else ["--keyword", word]
        return words


def _transformers(model: str, more: str = "", rate: int = 16000, is_held_out: bool = False) -> Library:
    arguments = f"transformers:{model}FeatureExtractor {more}"
    return Library(f"transformers {model}", "transformers", arguments, rate, is_held_out)


def _onnx_asr(model: str, is_held_out: bool = False) -> Library:
    return Library(
        f"onnx-asr {model}", "onnx-asr", f"onnx_asr:preprocessors/data/{model}.onnx", is_held_out=is_held_out
    )


LIBRARIES = [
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
    Library("torchaudio LFCC", "torchaudio", "torchaudio.transforms:LFCC", is_held_out=True),
    Library("lhotse Wav2MFCC", "lhotse", "lhotse.features.kaldi.layers:Wav2MFCC", is_held_out=True),
    Library(
        "nnAudio Gammatonegram",
        "nnAudio",
        "nnAudio.features:Gammatonegram sr=16000 n_fft=512 hop_length=160",
        is_held_out=True,
    ),
    Library("spafe mel_spectrogram", "spafe", "spafe.features.mfcc:mel_spectrogram --function", is_held_out=True),
    _transformers("GraniteSpeech", is_held_out=True),
    _transformers("UnivNet", rate=24000, is_held_out=True),
    _transformers("Lasr", is_held_out=True),
    _onnx_asr("wespeaker", is_held_out=True),
]
