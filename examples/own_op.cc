// Teaches Trestle an op of our own, Halves(x), which adds the two halves of a vector. Prints the
// inferred shapes of a graph that uses it, and then its HLO.
#include <iostream>

#include "trestle/base/status.h"
#include "trestle/compile.h"
#include "trestle/graph/inspect.h"
#include "trestle/graph/io.h"
#include "trestle/hlo/instructions.h"
#include "trestle/passes.h"

namespace {

using namespace trestle;  // NOLINT(google-build-using-namespace)

// The signature, as a serialized OpList. TF_GetOpList gives these bytes for an op library.
//   op { name: "Halves"  input_arg { name: "x" type: DT_FLOAT }
//                        output_arg { name: "y" type: DT_FLOAT } }
constexpr char kOpList[] = "\n\x16\n\x06Halves\x12\x05\n\x01x\x18\x01\x1a\x05\n\x01y\x18\x01";

constexpr char kGraph[] = R"(
  node { name: "x" op: "Placeholder"
         attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "shape" value { shape { dim { size: 6 } } } } }
  node { name: "y" op: "Halves" input: "x" })";

Shapes HalvesShape(Op& op) {
  const int64_t size = op.shape(/*input=*/0, /*rank=*/1).dim(0);
  if (size == kUnknown) return Dims{kUnknown};
  Require(size % 2 == 0, "a vector of {} elements has no halves", size);
  return Dims{size / 2};
}

Results LowerHalves(Lowering& op) {
  const hlo::Value x = op.input(0);
  const int64_t half = op.output_dims()[0];
  return hlo::SliceAxis(x, 0, 0, half) + hlo::SliceAxis(x, 0, half, 2 * half);
}

}  // namespace

int main() {
  const absl::Status status = Guarded([] {
    OpRegistry ops;
    ops.Add({.name = "Halves", .shape = HalvesShape, .lower = LowerHalves});
    Graph graph = OrThrow(ReadGraphText(kGraph, {.op_list = kOpList}));
    OrThrow(InferShapes(graph, {.ops = ops}));
    const Interface interface{.feeds = {{.tensor = "x"}}, .fetches = {"y"}};
    std::cout << ToString(graph)
              << OrThrow(Compile(graph, interface, {.ops = ops})).module.ToText();
  });
  std::cerr << status.message();
  return status.ok() ? 0 : 1;
}
