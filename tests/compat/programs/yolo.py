"""YOLOv5 and YOLOv8 with their settings changed. The argument is the folder of test data."""

import json
import sys

import cv2
import fastdeploy as fd

image = cv2.imread(sys.argv[1] + "/images/zidane.jpg")
detection = fd.vision.detection


def rows(result):
    found = zip(result.label_ids, result.scores, result.boxes)  # noqa: B905
    return [[label, score, *box] for label, score, box in found]


record = {"detections": {}}
for name in ("YOLOv5", "YOLOv8"):
    path = f"{sys.argv[1]}/models/{name.lower()}n_trained/model.onnx"
    option = fd.RuntimeOption()
    option.use_ort_backend()
    option.set_cpu_thread_num(1)
    model = getattr(detection, name)(path, runtime_option=option)
    found = {"default": model.predict(input_image=image)}
    model.postprocessor.conf_threshold = 0.4
    model.postprocessor.nms_threshold = 0.8
    model.postprocessor.multi_label = False
    found["thresholds"] = model.batch_predict([image])[0]
    model.preprocessor.padding_value = [255.0, 40.0, 0.0]
    found["padding"] = model.batch_predict([image])[0]

    with open(path, "rb") as file:
        option.set_model_buffer(file.read(), model_format=fd.ModelFormat.ONNX)
    runtime = fd.Runtime(option)
    tensors, sizes = getattr(detection, name + "Preprocessor")().run([image])
    tensors[0].name = runtime.get_input_info(0).name
    outputs = runtime.infer(tensors)
    found["parts"] = getattr(detection, name + "Postprocessor")().run(outputs, sizes)[0]

    preprocessor = getattr(detection, name + "Preprocessor")()
    preprocessor.size = [320, 256]
    record[name] = {
        "name": model.model_name(),
        "size": model.preprocessor.size,
        "padding_value": model.preprocessor.padding_value,
        "corner": model.preprocessor.run([image])[0][0].numpy()[0, :, 0, 0].tolist(),
        "input": str(model.input_info_of_runtime(0).dtype),
        "shapes": [sizes[0]["input_shape"], sizes[0]["output_shape"], outputs[0].shape],
        "resized": preprocessor.run([image])[0][0].shape,
    }
    record["detections"].update({f"{name} {case}": rows(found[case]) for case in found})
print("RECORD", json.dumps(record))
