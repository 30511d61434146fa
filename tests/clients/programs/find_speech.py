"""faster-whisper's voice detector looks at what speak.py said, with silence put around it."""

import sys

import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps, get_vad_model
from results import save

spoken = np.load(sys.argv[2])
pause = np.zeros(2 * spoken["rate"])
audio = np.concatenate([pause, spoken["first"], pause, spoken["second"], pause])
at = np.arange(0, len(audio) - 1, spoken["rate"] / 16000)
audio = np.interp(at, np.arange(len(audio)), audio).astype(np.float32)[: len(at) // 512 * 512]

spans = get_speech_timestamps(audio, VadOptions(min_silence_duration_ms=500))
save(spans=[[span["start"], span["end"]] for span in spans], chances=get_vad_model()(audio))
