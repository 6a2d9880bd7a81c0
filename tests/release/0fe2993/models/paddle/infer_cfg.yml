arch: YOLO
label_list: [cat, dog, bird]
Preprocess:
- {type: Resize, target_size: [8, 8], keep_ratio: false, interp: 1}
- {type: NormalizeImage, is_scale: true, mean: [0.5, 0.5, 0.5], std: [0.2, 0.2, 0.2]}
- {type: Permute}
