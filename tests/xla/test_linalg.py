"""Products, decompositions, solvers and Fourier transforms."""

import numpy as np
import tensorflow as tf
from harness import BF16, COMPLEX, FLOATS, Fn, Op, ints, normal, sample, table

FIELDS = ("float32", "float64", *COMPLEX)
FLAGS = [(False, False), (False, True), (True, False), (True, True)]


def adjoint(x):
    return np.swapaxes(x, -1, -2).conj()


def spoiled(x, value, *at):
    x[at] = value
    return x


def einsum(equation, *shapes, dtype="float32", **options):
    operands = [sample(*shape, dtype=dtype) for shape in shapes]
    return Op("Einsum", operands, equation=equation, label=equation, **options)


def filtered_products(x, w):
    """The number of rows is known only at run time."""
    rows = tf.gather(x, tf.where(x[:, 0] > 0)[:, 0])
    y = tf.matmul(rows, w)
    return tf.matmul(rows, y, transpose_a=True), tf.reduce_sum(
        tf.matmul(y[:, None], w, False, True), 0
    )


test_products = table(
    [
        *(
            Op("MatMul", sample(3, 3, dtype=t), sample(3, 3, dtype=t), transpose_a=a, transpose_b=b)
            for t, (a, b) in zip(("bfloat16", "int64", "complex64", "float16"), FLAGS, strict=True)
        ),
        Op("MatMul", normal(2, 0), normal(0, 3)),
        Op("MatMul", normal(2, 3), normal(2, 3), refused="3 columns"),
        Op("SparseMatMul", normal(2, 3, dtype=BF16), normal(4, 3), transpose_b=True),
        Op("BatchMatMul", normal(2, 3, 4), normal(2, 3, 5), adj_x=True),
        Op("BatchMatMul", normal(1, 3, 4), normal(2, 4, 5), refused="1.*2"),
        *(
            Op(
                "BatchMatMulV2",
                *(normal(*s, 3, 3, dtype="complex64") for s in batches),
                adj_x=a,
                adj_y=b,
            )
            for batches, (a, b) in zip(
                [([2, 1], [3]), ([2, 3], []), ([2], []), ([], [2])], FLAGS, strict=True
            )
        ),
        Op("BatchMatMulV2", normal(0, 2, 3), normal(1, 3, 2)),
        Op(
            "BatchMatMulV3",
            ints(2, 2, 9, low=-128, high=128, dtype="int8"),
            ints(9, 2, high=256, dtype="uint8"),
            Tout="int32",
        ),
        *(
            Op(
                "_FusedMatMul",
                normal(2, 3),
                normal(3, 4),
                [normal(4)],
                fused_ops=["BiasAdd", *last],
            )
            for last in ([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"], ["Tanh"], ["Sigmoid"])
        ),
        Op(
            "_FusedMatMul",
            normal(2, 3),
            normal(3, 4),
            [normal(4)],
            fused_ops=["Mul"],
            refused="Mul",
        ),
        *(einsum("bqhd,bkhd->bhqk", [2, 3, 2, 4], [2, 5, 2, 4], dtype=t) for t in FLOATS),
        einsum("ij,jk->ki", [2, 3], [3, 4], dtype="complex64"),
        einsum("...ij,...jk->...ik", [2, 1, 2, 3], [4, 3, 2]),
        einsum("i...,...->...i", [2, 1, 3], [0, 1]),
        einsum("ijk,kl->l", [2, 3, 4], [4, 2], dtype="int32"),
        einsum("iji,jkk->ik", [2, 3, 2], [3, 4, 4]),
        einsum("aiibia->ba", [2, 3, 3, 4, 3, 2]),
        einsum("ij->jiij", [2, 3]),
        einsum("ii->i", [0, 0]),
        einsum(",->", [], []),
        einsum("ij,jk->ik", [2, 0], [0, 3]),
        Op("Einsum", [spoiled(normal(2, 2), np.nan, 0, 1)], equation="ii->i"),
        einsum("ij,jk->ik", [2, 3], [4, 2], refused="label 'j'"),
        einsum("i...->i", [2, 3], refused="ellipsis"),
        Fn(filtered_products, normal(6, 3), normal(3, 2)),
        Op("XlaEinsum", normal(2, 3), normal(3, 4), equation="ij,jk->ki"),
    ]
)


def definite(*shape, dtype="float32"):
    x = normal(*shape, dtype=dtype)
    return (x @ adjoint(x) + np.eye(shape[-1])).astype(dtype)


def low_rank(rows, columns, rank, dtype="float32"):
    return sample(rows, rank, dtype="int32").astype(dtype) @ ints(rank, columns).astype(dtype)


def gram(x):
    return adjoint(x) @ x


def qr_facts(q, r):
    return q @ r, gram(q), np.tril(r, -1)


def svd_facts(s, u, v):
    rank = s.shape[-1]
    return s, (u[..., :rank] * s[..., None, :]) @ adjoint(v[..., :rank]), gram(u), gram(v)


def eig_facts(w, v):
    return w, (v * w[..., None, :]) @ adjoint(v), gram(v)


def all_nan(*results):
    return all(np.isnan(result).all() for result in results)


test_decompositions = table(
    [
        *(Op("Cholesky", np.tril(definite(2, 4, 4, dtype=t))) for t in FIELDS),
        Op("Cholesky", spoiled(definite(2, 3, 3), -1, 0, 2, 2), view=np.tril, label="indefinite"),
        Op("Cholesky", spoiled(definite(3, 3), np.nan, 0, 2), label="other_triangle"),
        Op(
            "Cholesky",
            definite(3, 3, dtype="complex64") + 1j * np.eye(3, dtype="f"),
            label="imaginary",
        ),
        Op("Cholesky", normal(2, 0, 0)),
        Op("Cholesky", normal(2, 3), refused="square"),
        *(
            Op("Lu", normal(2, 5, 5, dtype=t), output_idx_type="int64")
            for t in ("float32", "complex128")
        ),
        Op("Lu", normal(0, 0)),
        Op("Qr", normal(2, 5, 3), full_matrices=True),
        Op("Qr", normal(5, 3, dtype="complex64")),
        Op("Qr", normal(3, 5, dtype="float64")),
        Op("Qr", low_rank(4, 4, 1), view=qr_facts, atol=1e-4, label="low_rank"),
        Op("Qr", normal(3, 2, scale=1e30), oracle=np.linalg.qr, label="huge"),
        Op("Qr", normal(0, 3)),
        Op("Svd", normal(2, 7, 5), full_matrices=True, view=svd_facts),
        Op("Svd", normal(3, 4, dtype="complex128"), view=svd_facts),
        Op("Svd", normal(3, 1), view=svd_facts),
        Op("Svd", normal(40, 40, dtype="float64"), compute_uv=False, view=lambda s, u, v: s),
        Op(
            "Svd",
            np.stack([low_rank(5, 4, r) for r in range(3)]),
            view=svd_facts,
            atol=2e-4,
            label="low_rank",
        ),
        Op(
            "Svd",
            normal(2, 3, 3) * np.float32([[[1e30]], [[1e-30]]]),
            view=lambda s, u, v: s,
            atol=0,
        ),
        Op("Svd", spoiled(normal(2, 2), np.nan, 0, 1), check=all_nan, label="nan"),
        Op("Svd", normal(3, 0), full_matrices=True),
        Op(
            "XlaSvd",
            normal(3, 4),
            max_iter=20,
            epsilon=1e-6,
            precision_config="",
            view=svd_facts,
            oracle=lambda x: (lambda u, s, v: (s, u, v.T))(*np.linalg.svd(x)),
        ),
        *(Op("SelfAdjointEigV2", normal(2, 5, 5, dtype=t), view=eig_facts) for t in FIELDS[1:3]),
        Op(
            "SelfAdjointEigV2",
            normal(2, 3, 3) * np.float32([[[1e30]], [[1e-30]]]),
            view=lambda w, v: w,
            atol=0,
        ),
        Op("SelfAdjointEigV2", normal(1, 1), view=eig_facts),
        Op("SelfAdjointEigV2", np.ones([4, 4], "f"), view=eig_facts, label="low_rank"),
        Op("SelfAdjointEigV2", spoiled(normal(2, 2), np.nan, 1, 0), check=all_nan, label="nan"),
        Op("SelfAdjointEigV2", normal(0, 0)),
        Op(
            "XlaSelfAdjointEig",
            normal(4, 4),
            lower=False,
            max_iter=20,
            epsilon=1e-6,
            view=eig_facts,
            oracle=lambda x: np.linalg.eigh(x, "U"),
        ),
    ]
)


def regular(*shape, dtype="float32"):
    """Well conditioned, but only with pivoting."""
    x = normal(*shape, dtype=dtype, scale=0.5) * (1 - np.eye(shape[-1]))
    return (x + 4 * np.roll(np.eye(shape[-1]), 1, 0)).astype(dtype)


def triangle(*shape, lower, dtype):
    x = (normal(*shape, dtype=dtype) + 4 * np.eye(shape[-1])).astype(dtype)
    return spoiled(x, np.nan, ..., *((0, 1) if lower else (1, 0)))


def bands(*shape, dtype="float32"):
    x = normal(*shape, dtype=dtype) + np.array([[0], [4], [0]], dtype)
    return spoiled(spoiled(x, np.nan, ..., 0, -1), np.nan, ..., 2, 0)


test_solvers = table(
    [
        Op("MatrixInverse", regular(2, 4, 4)),
        Op("MatrixInverse", regular(3, 3, dtype="complex128"), adjoint=True),
        Op("MatrixInverse", regular(3, 3, dtype="float16")),
        Op("MatrixInverse", regular(3, 3) * np.float32(1e30), atol=1e-36, label="huge"),
        Op(
            "MatrixInverse",
            np.ones([2, 2], "f"),
            check=lambda x: not np.isfinite(x).any(),
            label="singular",
        ),
        Op("MatrixInverse", normal(0, 2, 2)),
        Op("MatrixSolve", regular(2, 3, 4, 4), normal(2, 3, 4, 2)),
        Op(
            "MatrixSolve",
            regular(3, 3, dtype="complex64"),
            normal(3, 1, dtype="complex64"),
            adjoint=True,
        ),
        Op("MatrixSolve", regular(2, 2), normal(2, 0)),
        Op("MatrixSolve", regular(2, 2), normal(3, 1), refused="equally many rows"),
        *(
            Op(
                "MatrixTriangularSolve",
                triangle(2, 1, 4, 4, lower=lower, dtype=t),
                normal(3, 4, 2, dtype=t),
                lower=lower,
                adjoint=flip,
            )
            for t, (lower, flip) in zip(("float32", *COMPLEX, "float64"), FLAGS, strict=True)
        ),
        *(
            Op(
                "MatrixSolveLs",
                normal(2, m, n, dtype=t),
                normal(2, m, 2, dtype=t),
                np.float64(0.5),
                fast=fast,
            )
            for m, n, t in [(5, 3, "complex128"), (3, 5, "float64")]
            for fast in (True, False)
        ),
        Op(
            "MatrixSolveLs",
            low_rank(5, 4, 2, "float64"),
            normal(5, 1, dtype="float64"),
            np.float64(0),
            fast=False,
        ),
        *(Op("MatrixDeterminant", normal(3, 4, 4, dtype=t)) for t in ("float32", "complex128")),
        Op(
            "MatrixDeterminant",
            np.diag(np.float32([1e30, 1e30, 1e-30, 1e-30])),
            tol=1e-4,
            label="huge",
        ),
        Op("LogMatrixDeterminant", normal(3, 5, 5, dtype="complex64")),
        *(
            Op(op, np.float32([[0, 1, 2]] * 3), label="singular")
            for op in ("MatrixDeterminant", "LogMatrixDeterminant")
        ),
        *(Op(op, normal(2, 0, 0)) for op in ("MatrixDeterminant", "LogMatrixDeterminant")),
        *(
            Op(
                "TridiagonalSolve",
                bands(2, 3, n, dtype=t),
                normal(2, n, 2, dtype=t),
                partial_pivoting=pivoting,
            )
            for n, t, pivoting in [
                (1, "float32", True),
                (5, "float32", False),
                (5, "complex128", True),
            ]
        ),
        Op(
            "TridiagonalSolve",
            spoiled(bands(3, 4, dtype="float64"), 0, 1),
            normal(4, 1, dtype="float64"),
            label="pivots",
        ),
        Op("TridiagonalSolve", bands(3, 4), normal(4, 1), perturb_singular=True, refused="perturb"),
        *(
            Op("TridiagonalMatMul", *np.split(bands(2, 3, n), 3, 1), normal(2, n, 2))
            for n in (1, 4)
        ),
    ]
)


def spectrum(*lengths):
    return np.fft.rfftn(normal(2, *lengths), axes=range(1, len(lengths) + 1)).astype("complex64")


test_transforms = table(
    [
        *(
            Op(f"{kind}{rank}", normal(2, 3, 4, 5, dtype=t))
            for kind, t in zip(("FFT", "IFFT"), COMPLEX, strict=True)
            for rank in ("", "2D", "3D")
        ),
        Op("FFT", normal(0, 3, dtype="complex64")),
        Op("RFFT", normal(2, 9, dtype="float64"), [7], Tcomplex="complex128"),
        Op("RFFT", normal(3), [6], oracle=lambda x, n: np.fft.rfft(x, 6), label="padded"),
        Op("RFFT", normal(2, 0), [4], oracle=lambda *_: np.zeros([2, 3], "complex64")),
        Op("RFFT2D", normal(2, 5, 6), [4, 6]),
        Op("RFFT3D", normal(3, 4, 5), [3, 3, 5]),
        Op("IRFFT", spectrum(7), [7]),
        Op("IRFFT", normal(2, 6, dtype="complex128"), [8], Treal="float64"),
        Op("IRFFT2D", spectrum(3, 4), [3, 4]),
        Op("IRFFT3D", spectrum(2, 3, 5), [2, 3, 5]),
        Op("RFFT2D", normal(4), [4, 4], refused="rank 2 or more"),
    ]
)
