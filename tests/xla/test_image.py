"""Resizing, cropping, colours and boxes."""

import numpy as np
import tensorflow as tf
from harness import FLOATS, Const, Fn, Op, ints, normal, sample, table, uniform

CONVENTIONS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
# Some samples of these fall exactly on a pixel, or exactly between two.
SIZES = [([4, 6], [12, 3]), ([14, 1], [41, 4]), ([7, 26], [1, 22])]
KERNELS = [
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "mitchellcubic",
]


def images(size, dtype="float32"):
    return sample(2, *size, 2, dtype=dtype)


def with_infinity(x):
    x[0, 0, 0] = np.inf
    return x


def resizes(source, target, **attrs):
    return [
        *(
            Op(f"Resize{how}", images(source), target, **attrs)
            for how in ("NearestNeighbor", "Bilinear", "Bicubic")
        ),
        *(
            Op(f"Resize{how}Grad", images(target), images(source), **attrs)
            for how in ("Bilinear", "Bicubic")
        ),
        Op("ResizeNearestNeighborGrad", images(target), source, **attrs),
    ]


SCALE_AND_SHIFT = Const(np.float32([0.4, 1.7])), Const(np.float32([0.3, -1.5]))

test_resizing = table(
    [
        *(row for sizes in SIZES for attrs in CONVENTIONS for row in resizes(*sizes, **attrs)),
        *(Op("ResizeArea", images(a), b, align_corners=c) for a, b in SIZES for c in (False, True)),
        *(
            Op("ResizeBilinear", images([3, 4], t), [5, 5])
            for t in ("uint8", "float64", "bfloat16")
        ),
        *(
            Op("ResizeBilinearGrad", images([5, 5]), images([3, 4], t), tol=5e-3)
            for t in ("float16", "float64")
        ),
        Op("ResizeNearestNeighbor", ints(1, 2, 2, 1, high=2**60, dtype="int64"), [3, 3]),
        *(
            Op(op, with_infinity(images([5, 5])), [3, 4], label="infinity")
            for op in ("ResizeNearestNeighbor", "ResizeBilinear", "ResizeArea")
        ),
        Op("ResizeBilinear", normal(0, 2, 2, 1), [3, 3]),
        Op("ResizeBilinear", normal(1, 2, 2, 1), [0, 3], refused="rows and columns"),
        Op(
            "ResizeBilinear",
            normal(1, 2, 2, 1),
            [3, 3],
            align_corners=True,
            half_pixel_centers=True,
            refused="exclude",
        ),
        *(
            Op(
                "ScaleAndTranslate",
                images([11, 5]),
                [5, 9],
                *SCALE_AND_SHIFT,
                kernel_type=name,
                antialias=i % 3 != 2,
                label=name,
            )
            for i, name in enumerate(KERNELS)
        ),
        Op("ScaleAndTranslateGrad", images([5, 9]), images([11, 5]), *SCALE_AND_SHIFT),
    ]
)

BOXES = np.float32([[0, 0, 1, 1], [0.9, 0.2, 0.1, 0.7], [-0.2, 0.3, 0.6, 1.3], [0.1, 0.3, 1, 1]])
OWNERS = np.int32([1, 0, 1, 0])
TRANSFORMS = np.float32([[0.9, -1.7, 3.1, 2.3, 0.8, -9, 0, 0], [1, 0, 0.5, 0, 1, -1, -0.25, 0.1]])

test_warps = table(
    [
        *(
            row
            for size in ([8, 14], [1, 4])
            for method in ("bilinear", "nearest")
            for row in [
                Op(
                    "CropAndResize",
                    images([10, 16]),
                    BOXES,
                    OWNERS,
                    size,
                    method=method,
                    extrapolation_value=7,
                ),
                Op(
                    "CropAndResizeGradImage",
                    normal(4, *size, 2),
                    BOXES,
                    OWNERS,
                    [2, 10, 16, 2],
                    method=method,
                    T="float32",
                ),
            ]
        ),
        *(
            Op(
                "CropAndResizeGradBoxes",
                normal(4, *size, 2),
                images([5, 6], "uint8"),
                BOXES,
                OWNERS,
                tol=1e-4,
            )
            for size in ([3, 4], [1, 1])
        ),
        Op("CropAndResize", images([3, 3]), BOXES[:0], OWNERS[:0], [2, 2]),
        *(
            Op(
                "ImageProjectiveTransformV3",
                images([4, 5]),
                TRANSFORMS,
                [6, 7],
                np.float32(9),
                interpolation=method,
                fill_mode=mode,
                label=f"{method}-{mode}",
            )
            for method in ("NEAREST", "BILINEAR")
            for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
        ),
        Op(
            "ImageProjectiveTransformV2",
            images([4, 5], "uint8"),
            TRANSFORMS[:1],
            [4, 5],
            interpolation="NEAREST",
        ),
    ]
)


def pixels(dtype="float32", low=0.0):
    """Among them black, a grey and some whose channels tie."""
    x = uniform(2, 3, 4, 3, low=low, dtype=dtype)
    x[0, 0] = [[0, 0, 0], [0.5, 0.5, 0.5], [0.75, 0.75, 0.25], [0.75, 0.25, 0.75]]
    return x


test_colours = table(
    [
        *(Op(op, pixels(t)) for op in ("RGBToHSV", "HSVToRGB") for t in FLOATS),
        *(Op(op, pixels(low=-1), label="negative") for op in ("RGBToHSV", "HSVToRGB")),
        *(Op("AdjustHue", pixels(low=-1), np.float32(turns)) for turns in (-0.7, 0.4)),
        *(Op("AdjustSaturation", pixels(low=-1), np.float32(factor)) for factor in (-1, 0.4, 3)),
        Op("AdjustContrastv2", normal(2, 2, 3, 4, 2), np.float32(1.7)),
        Op("AdjustContrastv2", normal(0, 3, 2), np.float32(2)),
        Op("RGBToHSV", normal(2, 4), refused="3 channels"),
    ]
)


def suppression(op, most, *thresholds, count=20, first=None, **attrs):
    """Sums up the results, since their length is known only at run time."""
    boxes = uniform(count, 4) if first is None else first
    scores = ints(count, high=8).astype("float32")

    def kept(*inputs):
        inputs = *inputs[:2], most, *inputs[2:]
        results = tf.nest.flatten(Op(op, *inputs, **attrs).function(*inputs))
        return [
            [tf.size(x), tf.reduce_sum(x * tf.cumsum(tf.ones_like(x)))] if x.shape.rank else x
            for x in results
        ]

    return Fn(kept, boxes, scores, *map(np.float32, thresholds), label=op)


test_suppression = table(
    [
        suppression("NonMaxSuppression", 30, iou_threshold=0.1),
        suppression("NonMaxSuppressionV2", 4, 0.2),
        suppression("NonMaxSuppressionV3", 20, 0, 2),
        suppression("NonMaxSuppressionV3", 3, 0.5, 0, count=0),
        suppression("NonMaxSuppressionV4", 20, 0.2, 9),
        suppression("NonMaxSuppressionV5", 20, 0.2, 1, 0),
        suppression("NonMaxSuppressionWithOverlaps", 20, 0.7, 1, first=uniform(20, 20)),
        *(
            Op(
                op,
                uniform(12, 4),
                uniform(12),
                15,
                *np.float32(limits),
                pad_to_max_output_size=True,
            )
            for op, limits in [
                ("NonMaxSuppressionV4", [0.1, 0.2]),
                ("NonMaxSuppressionV5", [0.1, 0.2, 0.05]),
            ]
        ),
        Op("NonMaxSuppressionV2", uniform(3, 4), uniform(2), 1, 0.5, refused="scores call for"),
    ]
)
