// Reading and writing an array at positions that are known only at run time. Indices have any
// integer type. One that is out of range reads the nearest element, and writes nothing.
#pragma once

#include <cstdint>

#include "trestle/hlo/builder.h"
#include "trestle/hlo/value.h"

namespace trestle::ops {

// int32 if that can hold `limit`, else int64.
DType IndexType(int64_t limit);
// `indices` in a signed type of at least 32 bits.
hlo::Value WidenIndices(hlo::Value indices);

// x[..., indices, ...]: the axes of `indices` take the place of `axis`. The first `batch_rank`
// axes of the two go together, and appear once. An empty axis gives zeros.
hlo::Value Take(hlo::Value x, hlo::Value indices, int axis = 0, int batch_rank = 0);
// The last axis of `coordinates` holds positions along the leading axes of x.
hlo::Value TakeNd(hlo::Value x, hlo::Value coordinates);

// x, with x[indices[i...]] joined with updates[i...], which broadcast to those rows.
hlo::Value Put(hlo::Value x, hlo::Value indices, hlo::Value updates,
               hlo::Combiner combiner = hlo::Combiner::kReplace);
// The same with `coordinates` as for TakeNd.
hlo::Value PutNd(hlo::Value x, hlo::Value coordinates, hlo::Value updates,
                 hlo::Combiner combiner = hlo::Combiner::kReplace);
hlo::Value PutNd(hlo::Value x, hlo::Value coordinates, hlo::Value updates,
                 hlo::ComputationId combine);

// Where each of `values` [rows, m] belongs in its row of `sorted` [rows, n]: before the elements
// that equal it, or after them. The result has IndexType(n).
enum class Side : uint8_t { kBefore, kAfter };
hlo::Value SearchSorted(hlo::Value sorted, hlo::Value values, Side side);

}  // namespace trestle::ops
