#include "graph/foreign.h"

#include <string>

#include "trestle/base/error.h"

namespace trestle {
namespace {

struct Kind {
  std::string_view magic;
  int offset;  // From the end, if negative.
  std::string_view name;
  std::string_view remedy;
};

constexpr std::string_view kExportKeras = "export a SavedModel, as model.export(\"folder\") does";
constexpr std::string_view kNeedsGraph =
    "it has no graph: give the .meta file beside it, or the SavedModel's folder";
constexpr std::string_view kResave = "save it as UTF-8";

constexpr Kind kKinds[] = {
    {"TFL3", 4, "a TensorFlow Lite model", "give the SavedModel that it was converted from"},
    {"\x89HDF", 0, "an HDF5 file, such as a Keras .h5 model", kExportKeras},
    {"PK\3\4", 0, "a zip archive, such as a .keras or PyTorch model", kExportKeras},
    {"\x1f\x8b", 0, "a gzip archive", "unpack it"},
    {"version https://git-lfs", 0, "a Git LFS pointer", "fetch the file itself with git lfs pull"},
    {"\x57\xfb\x80\x8b\x24\x75\x47\xdb", -8, "the index of a checkpoint", kNeedsGraph},
    {"model_checkpoint_path:", 0, "a list of checkpoints", kNeedsGraph},
    {"HloModule", 0, "HLO text", "give the graph that it was compiled from"},
    {"{", 0, "JSON, such as a Keras or TensorFlow.js model", kExportKeras},
    {"<", 0, "HTML or XML", "if it was downloaded, fetch the raw file and not its web page"},
    {"\xff\xfe", 0, "UTF-16 text", kResave},
    {"\xfe\xff", 0, "UTF-16 text", kResave},
};

[[noreturn]] void Refuse(std::string_view kind, std::string_view remedy) {
  throw Error(Diagnostic{
      .message = Format("expected a GraphDef, a MetaGraphDef or a SavedModel, and found {}", kind),
      .remedy = std::string(remedy)});
}

}  // namespace

void RefuseForeignFile(std::string_view bytes, std::string_view path) {
  if (path.find(".data-0", path.rfind('/') + 1) != std::string_view::npos) {
    Refuse("the values of a checkpoint", kNeedsGraph);
  }
  if (bytes.empty()) Refuse("an empty file", "");
  for (const auto& [magic, offset, name, remedy] : kKinds) {
    const size_t at = offset < 0 ? bytes.size() + offset : offset;
    // A graph whose first node has a name such as "TFL3" starts with a field's key, not a size.
    const bool could_be_graph = offset > 0 && bytes[0] == '\n';
    if (at < bytes.size() && !could_be_graph && bytes.substr(at).starts_with(magic)) {
      Refuse(name, remedy);
    }
  }
  // A SavedModel starts with its schema's version, 1. ONNX starts with its own, which is past 2.
  if (bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] > 2 && bytes[1] < 32) {
    Refuse("an ONNX model", "give the TensorFlow model that it was converted from");
  }
}

}  // namespace trestle
