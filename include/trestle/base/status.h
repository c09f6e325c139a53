// The boundary between Error and absl::Status.
#pragma once

#include <exception>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "trestle/base/error.h"

namespace trestle {

// The message lists every diagnostic of an Error. The code follows the first one's cause:
//   InvalidArgument    kInvalid, kNotConstant, kDynamicShape
//   Unimplemented      kNoKernel, kType, kUnsupported
//   ResourceExhausted  kLimit, and running out of memory
//   Unavailable        kFile
//   Internal           kInternal, and any other exception
absl::Status ToStatus(const std::exception& exception);

// Runs `work`, and returns its result as a StatusOr (a Status for void) in place of throwing.
template <typename Work>
auto Guarded(Work&& work) {
  using Result = std::invoke_result_t<Work>;
  using Outcome = std::conditional_t<std::is_void_v<Result>, absl::Status, absl::StatusOr<Result>>;
  try {
    if constexpr (std::is_void_v<Result>) {
      std::forward<Work>(work)();
      return absl::OkStatus();
    } else {
      return Outcome(std::forward<Work>(work)());
    }
  } catch (const std::exception& exception) {
    return Outcome(ToStatus(exception));
  }
}

// The other way: throws an Error unless `status` is OK. One from ToStatus keeps its diagnostics.
void OrThrow(const absl::Status& status);
template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  OrThrow(result.status());
  return *std::move(result);
}

// The obstacles behind a failed call, as data. Empty for an OK status.
std::vector<Diagnostic> DiagnosticsOf(const absl::Status& status);

}  // namespace trestle
