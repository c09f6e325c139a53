#pragma once

#include "trestle/hlo/instructions.h"

namespace trestle::ops {

// Where random numbers come from: the device, which gives others on every run, or a stream that a
// key and a counter decide. From a Philox stream, each distribution takes the same bits as
// TensorFlow's CPU kernels do, and puts them through the same formulas.
class Source {
 public:
  explicit Source(hlo::Builder& builder) : builder_(&builder) {}
  // `key` is uint64[1], and `counter` uint64[2] with the low word first. Every draw starts there.
  Source(hlo::RngAlgorithm algorithm, hlo::Value key, hlo::Value counter)
      : builder_(&key.builder()), algorithm_(algorithm), key_(key), counter_(counter) {}

  bool is_philox() const { return algorithm_ == hlo::RngAlgorithm::kPhilox; }
  // The same stream, `blocks` (a uint64 scalar) further on.
  Source After(hlo::Value blocks) const;
  hlo::Value counter() const { return counter_; }

  // Any value of an integer type of 32 or 64 bits. Only for a stream.
  hlo::Value Bits(DType type, Ints dims) const;
  // Integers in [low, high).
  hlo::Value Between(hlo::Value low, hlo::Value high, Ints dims) const;
  // Floats in [0, 1).
  hlo::Value Uniform(DType type, Ints dims) const;
  hlo::Value Normal(DType type, Ints dims) const;
  // Normal, within two standard deviations.
  hlo::Value TruncatedNormal(DType type, Ints dims) const;
  // 0 to count - 1, as int32, in a random order.
  hlo::Value Permutation(int64_t count) const;

 private:
  hlo::Value TruncatedByRejection(DType type, int64_t count) const;

  hlo::Builder* builder_;
  hlo::RngAlgorithm algorithm_ = hlo::RngAlgorithm::kDefault;
  hlo::Value key_;  // Null for the device.
  hlo::Value counter_;
};

// How many floats one block of Philox gives.
constexpr int FloatsInBlock(DType type) { return type == DType::kF64 ? 2 : 4; }

}  // namespace trestle::ops
