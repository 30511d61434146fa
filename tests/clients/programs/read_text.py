"""rapidocr finds and reads lines of text, one of them upside down."""

from pathlib import Path

import numpy as np
import rapidocr
from PIL import Image, ImageDraw, ImageFont
from results import save

page = Image.new("RGB", (720, 300), "white")
for row, text in enumerate(["Invoice 20471", "Three boxes of pencils", "Total due 18.50"]):
    line = Image.new("RGB", (720, 100), "white")
    ImageDraw.Draw(line).text((40, 25), text, "black", ImageFont.load_default(44))
    page.paste(line.rotate(180) if row == 1 else line, (0, 100 * row))

# Naming the wheel's own models keeps rapidocr from downloading any.
models = Path(rapidocr.__file__).with_name("models")
paths = {
    f"{stage}.model_path": str(next(models.glob(f"*_{stage.lower()}_*.onnx")))
    for stage in ("Det", "Cls", "Rec")
}
found = rapidocr.RapidOCR(params=paths)(np.array(page))
save(texts=found.txts, boxes=found.boxes, scores=found.scores)
