"""A PaddleDetection model, whole and in parts. The argument is the folder of test data."""

import json
import sys

import cv2
import fastdeploy as fd

folder = sys.argv[1] + "/models/picodet_s_trained/"
files = [folder + name for name in ("model.pdmodel", "model.pdiparams", "infer_cfg.yml")]
image = cv2.imread(sys.argv[1] + "/images/bus.jpg")


def rows(result):
    found = zip(result.label_ids, result.scores, result.boxes)  # noqa: B905
    return sorted([label, score, *box] for label, score, box in found if score > 0.5)


option = fd.RuntimeOption()
option.use_cpu()
option.use_ort_backend()
option.set_cpu_thread_num(1)
model = fd.vision.detection.PicoDet(*files, runtime_option=option)
model.enable_record_time_of_runtime()
result = model.predict(im=image)
statistics = model.print_statis_info_of_runtime()
text = fd.vision.fd_result_to_json(result)

option.set_model_path(model_path=files[0], params_path=files[1])
runtime = fd.Runtime(runtime_option=option)
tensors = fd.vision.detection.PaddleDetPreprocessor(files[2]).run([image])
names = [runtime.get_input_info(index).name for index in range(runtime.num_inputs())]
arrays = runtime.infer({name: tensors[index].numpy() for index, name in enumerate(names)})
postprocessor = fd.vision.detection.PaddleDetPostprocessor()

for index, name in enumerate(names):
    runtime.bind_input_tensor(name, tensors[index])
runtime.zero_copy_infer()
outputs = [runtime.get_output_info(index) for index in range(runtime.num_outputs())]
bound = [runtime.get_output_tensor(output.name) for output in outputs]

raw = fd.vision.detection.PaddleDetPreprocessor(files[2])
raw.disable_normalize()
raw.disable_permute()

record = {
    "model": [model.model_name(), model.initialized, isinstance(model, fd.FastDeployModel)],
    "backend": str(model.runtime_option.backend),
    "inputs": [
        [info.name, str(info.dtype), info.shape[1:]]
        for info in map(model.input_info_of_runtime, range(model.num_inputs_of_runtime()))
    ],
    "outputs": [
        [info.name, str(info.dtype)]
        for info in map(model.output_info_of_runtime, range(model.num_outputs_of_runtime()))
    ],
    "statistics": [sorted(statistics), statistics["iterations"]],
    "is_result": isinstance(result, fd.C.vision.DetectionResult),
    "header": str(result).splitlines()[0],
    "json_keys": list(json.loads(text)),
    "drawn": list(fd.vision.vis_detection(image, result, score_threshold=0.5).shape),
    "tensors": [[tensor.shape, str(tensor.dtype), str(tensor.device)] for tensor in tensors],
    "tensor_values": [tensor.numpy().ravel()[::30011].tolist() for tensor in tensors],
    "raw_shape": raw.run([image])[0].shape,
    "raw_values": raw.run([image])[0].numpy().ravel()[::30011].tolist(),
    "detections": {
        "predict": rows(result),
        "clone": rows(model.clone().batch_predict([image])[0]),
        "json": rows(fd.vision.utils.json_to_detection(json.loads(text))),
        "parts": rows(postprocessor.run(arrays)[0]),
        "zero_copy": rows(postprocessor.run(bound)[0]),
    },
}
print("RECORD", json.dumps(record))
