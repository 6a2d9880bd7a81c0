"""Find and read the text in a picture with PP-OCR, print its lines, and draw them.

--model is a folder that holds two or three models. Or name each, as FastDeploy's example does.
"""

from pathlib import Path

from common import build_option, parse_arguments

import deployrt
from deployrt.hub import sample_photo
from deployrt.vision import ocr

args = parse_arguments(
    __doc__,
    det_model={"help": "finds the lines"},
    cls_model={"help": "turns them upright. Optional"},
    rec_model={"help": "reads them"},
    rec_label_file={"default": "", "help": "the dictionary. Default: the one beside the model"},
    cls_bs={"type": int, "help": "FastDeploy's, with no effect"},
    rec_bs={"type": int, "help": "FastDeploy's, with no effect"},
)
option = build_option(args)
if args.det_model and args.rec_model:
    model: deployrt.Model[deployrt.vision.OCRResult] = ocr.PPOCRv3(
        ocr.DBDetector(args.det_model, runtime_option=option),
        ocr.Classifier(args.cls_model, runtime_option=option) if args.cls_model else None,
        ocr.Recognizer(args.rec_model, label_path=args.rec_label_file, runtime_option=option),
    )
elif args.det_model or args.cls_model or args.rec_model:
    raise SystemExit("Give both --det_model and --rec_model, or --model")
else:
    dictionary = args.rec_label_file or None
    model = deployrt.load(
        args.model_dir or "ch_PP-OCRv3", option, task="ocr", label_path=dictionary
    )

# The bundled photo has no text.
image = Path(__file__).parent / "samples/sign.png" if args.image == sample_photo() else args.image
result = model.predict(image)
print(*result.summary().lines, sep="\n")
print("Saved", result.save("visualized_result.jpg", image))
