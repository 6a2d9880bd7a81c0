"""The files that FastDeploy's documentation lists. Braces hold alternatives, as in a shell."""

from __future__ import annotations

APACHE, BSD, GPL = "Apache-2.0", "BSD-3-Clause", "GPL-3.0"

# By category, format and licence.
FASTDEPLOY_FILES = {
    ("detection", "paddle", APACHE): """
        picodet_l_320_coco_lcnet PP_PicoDet_V2_S_Pedestrian_{192x192,320x320}_infer
        ppyoloe_crn_l_300e_coco ppyolo_r50vd_dcn_1x_coco ppyolov2_r101vd_dcn_365e_coco
        yolov3_darknet53_270e_coco yolox_s_300e_coco {fcos,gfl,tood}_r50_fpn_1x_coco
        retinanet_{r50_fpn_1x,r101_fpn_2x}_coco ttfnet_darknet53_1x_coco
        ssd_{mobilenet_v1_300_120e,vgg16_300_240e}_voc ssdlite_mobilenet_v1_300_coco
        faster_rcnn_{r50_vd_fpn_2x,enhance_3x}_coco mask_rcnn_r50_1x_coco
        cascade_rcnn_{r50_fpn_1x,r50_vd_fpn_ssld_2x}_coco
    """,
    ("detection", "paddle", GPL): """
        rtmdet_{s,l}_300e_coco yolov5_{s,l}_300e_coco yolov6_{s_400e,l_300e}_coco
        yolov7_{l,x}_300e_coco yolov8_{n,s,m,l,x}_500e_coco
    """,
    ("detection", "onnx", APACHE): "yolox_{s,m,l,x}",
    ("detection", "onnx", GPL): """
        yolov{5,8}{n,s} yolov5{n,s,m,l,x}-seg yolov6{n,t,s}
        yolov7{,x,-w6,-e6,-d6,-e6e}{,-end2end-ort-nms,-end2end-trt-nms}
        scaled_yolov4-{p5,p6,p7} yolor-p6-paper-541-640-640
    """,
    ("classification", "paddle", APACHE): """
        {PPLCNet_x1_0,PPLCNetV2_base}_infer PPHGNet_{tiny_ssld,small,base_ssld}_infer
        {ResNet50,ResNet50_vd,ResNeXt50_32x4d,DenseNet121,InceptionV3,SqueezeNet1_1}_infer
        EfficientNet{B0,B0_small,B7}_infer GhostNet_{x0_5,x1_3,x1_3_ssld}_infer
        MobileNetV1_{x0_25,ssld}_infer MobileNetV2{,_x0_25,_ssld}_infer
        MobileNetV3_{small_x0_35_ssld,small_x1_0,large_x1_0_ssld}_infer
        ShuffleNetV2_{x0_25,x2_0}_infer ViT_large_patch16_224_infer person_exists_infer
    """,
    ("classification", "onnx", BSD): "resnet{18,34,50,101}",
    ("classification", "onnx", GPL): "yolov5{n,s,m,l,x}-cls",
    ("segmentation", "paddle", APACHE): """
        {Unet,PP_LiteSeg_B_STDC2,FCN_HRNet_W18}_cityscapes_{with,without}_argmax_infer
        Deeplabv3_ResNet101_OS8_cityscapes_{with,without}_argmax_infer
        SegFormer_B0-cityscapes-{with,without}-argmax
        PP_HumanSegV1_Lite_infer Portrait_PP_HumanSegV1_Lite_with_argmax_infer
        PP_HumanSeg{V1_Server,V2_Lite_192x192,V2_Mobile_192x192}{,_with_argmax}_infer
        Portrait_PP_HumanSegV2_Lite_256x144{,_with_argmax}_infer
    """,
    ("keypointdetection", "paddle", APACHE): "PP_TinyPose_{128x96,256x192}_infer",
}

# What ``load`` must be told of the files whose names match, since they do not say it.
LOAD_KEYWORDS = {
    "resnet[0-9]+": {"family": "ResNet"},
    "yolov5.-cls": {"family": "YOLOv5Cls"},
    "yolov6.": {"layout": "yolov5"},
}

# Each pipeline's folder on PaddleOCR's server, which holds NAME_det_infer and NAME_rec_infer, and
# its dictionary. All share one classifier of directions.
OCR_PIPELINES = {
    "ch_PP-OCRv3": ("PP-OCRv3/chinese", "ppocr_keys_v1"),
    "en_PP-OCRv3": ("PP-OCRv3/english", "en_dict"),
    "ch_PP-OCRv2": ("PP-OCRv2/chinese", "ppocr_keys_v1"),
    "ch_ppocr_mobile_v2.0": ("dygraph_v2.0/ch", "ppocr_keys_v1"),
    "ch_ppocr_server_v2.0": ("dygraph_v2.0/ch", "ppocr_keys_v1"),
}
OCR_DIRECTIONS = ("dygraph_v2.0/ch", "ch_ppocr_mobile_v2.0_cls_infer")
