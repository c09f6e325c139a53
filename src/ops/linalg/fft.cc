// Fourier transforms over the last one, two or three axes.

#include <cstdint>
#include <string_view>

#include "ops/linalg/matrix.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

using enum FftKind;

constexpr bool IsReal(FftKind kind) { return kind == kRealForward || kind == kRealInverse; }

// The spectrum of a real signal is symmetric, so only its first half is kept.
constexpr int64_t HalfSpectrum(int64_t length) { return length > 0 ? (length / 2) + 1 : length; }

template <FftKind kKind, int kRank>
Shapes TransformShape(Op& op) {
  const Shape& input = op.shape_at_least(0, kRank);
  if (!IsReal(kKind)) return input;
  Require(Compatible(op.shape(1), Dims{kRank}), "fft_length has shape {}, but must list {} lengths",
          op.shape(1), kRank);
  if (!input.has_rank()) return input;
  Dims lengths = Merge(op.known_shape(1), Shape::OfRank(kRank)).dims();
  if (kKind == kRealForward) lengths.back() = HalfSpectrum(lengths.back());
  return Joined(Ints(input.dims()).first(input.rank() - kRank), lengths);
}

template <FftKind kKind, int kRank>
Results Transform(Lowering& op) {
  Value x = op.input(0);
  if (x.size() == 0 || Product(op.output_dims()) == 0) return ZeroOutputs(op);
  if (!IsReal(kKind)) return Fft(x, kKind, Ints(x.dims()).last(kRank));

  // The input is cropped, or padded with zeros, to fit the lengths.
  const Dims lengths = op.ints(1);
  Dims fitted = Joined(Ints(x.dims()).first(x.rank() - kRank), lengths);
  if (kKind == kRealInverse) fitted.back() = HalfSpectrum(fitted.back());
  Dims extra;
  for (int axis = 0; axis < x.rank(); ++axis) extra.push_back(fitted[axis] - x.dim(axis));
  x = Pad(x, 0, Dims(x.rank()), extra);
  return AsOutputs(op, {Fft(x, kKind, lengths)});
}

template <FftKind kKind, int kRank>
constexpr OpSpec Row(std::string_view name, Tier tier = kFallback) {
  return {.name = name,
          .tier = tier,
          .constant_inputs = IsReal(kKind) ? InputSet{1} : InputSet(),
          .shape = TransformShape<kKind, kRank>,
          .lower = Transform<kKind, kRank>};
}

constexpr OpSpec kOps[] = {
    Row<kForward, 1>("FFT"),
    Row<kForward, 2>("FFT2D"),
    Row<kForward, 3>("FFT3D"),
    Row<kInverse, 1>("IFFT", kBase),
    Row<kInverse, 2>("IFFT2D"),
    Row<kInverse, 3>("IFFT3D"),
    Row<kRealForward, 1>("RFFT", kPreferred),
    Row<kRealForward, 2>("RFFT2D"),
    Row<kRealForward, 3>("RFFT3D"),
    Row<kRealInverse, 1>("IRFFT", kPreferred),
    Row<kRealInverse, 2>("IRFFT2D"),
    Row<kRealInverse, 3>("IRFFT3D"),
};

}  // namespace

OpFamily FftOps() { return kOps; }

}  // namespace trestle::ops
