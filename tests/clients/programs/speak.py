"""piper-tts speaks two sentences, without the noise that would make each run differ."""

from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from results import save

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

files = [hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")]
first, second = PiperVoice.load(*files).synthesize(
    "The night train is running late. Please wait on the platform.",
    SynthesisConfig(noise_scale=0, noise_w_scale=0),
)
save(first=first.audio_float_array, second=second.audio_float_array, rate=first.sample_rate)
