#include "cli/model_flags.h"

#include <filesystem>
#include <system_error>

#include "base/files.h"
#include "cli/heap.h"
#include "cli/progress.h"
#include "cli/shape_flag.h"
#include "trestle/base/status.h"

namespace trestle::cli {

void ModelFlags::AddTo(std::vector<Flag>& flags, bool required) {
  flags.push_back({"GRAPH", &path,
                   "A GraphDef, a MetaGraphDef, or a SavedModel or its folder; binary or text",
                   required});
  flags.push_back({.names = "--tags",
                   .destination = &tags,
                   .help = "Which graph of a SavedModel (the only one, or serve)",
                   .comma_separated = true});
  flags.push_back({"--op-list", &op_lists, "The signatures of custom ops, as an OpList"});
}

Model ModelFlags::Read() const {
  WarmHeapFor(path);
  const Progress progress("Reading " + path);
  ModelOptions options;
  options.tags = tags;
  options.map_file = true;
  options.second_thread = true;
  for (const std::string& file : op_lists) options.op_list += OrThrow(ReadOpListFile(file));
  return OrThrow(ReadModelFile(path, options));
}

Interface ReadConfig(const std::string& path) {
  if (path.empty()) return {};
  const FileBytes file = ReadFile(path);
  return Naming(path, [&] { return OrThrow(ParseInterface(file.bytes)); });
}

void RequireOwnFile(const std::string& output, const std::vector<std::string>& others) {
  namespace fs = std::filesystem;
  std::error_code ignored;  // Reading or writing will say what is wrong with a path.
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  const fs::path written = resolved(output);
  if (written.empty() || fs::is_other(output, ignored)) return;
  for (const std::string& other : others) {
    Require(resolved(other) != written, Cause::kFile, "writing {} would overwrite {}", output,
            other);
  }
}

void SelectionFlags::AddTo(std::vector<Flag>& flags) {
  flags.insert(
      flags.end(),
      {{"--signature", &signature, "Where feeds and fetches come from (serving_default)"},
       {"--config", &config, "All the feeds, fetches and variables, as a tf2xla.Config in text"},
       {"--feed", &feeds, "An input, as NAME or NAME=SIZES, such as x=8,28,28"},
       {.names = "--fetch",
        .destination = &fetches,
        .help = "A result, as NODE, NODE:1 or its key in the signature",
        .comma_separated = true},
       {"--batch-size", &batch_size, "The first size of each feed that leaves it open"},
       {"--variable", &variables, "A variable that is passed in and returned"},
       {"--read-only", &read_only, "A variable that is only passed in"}});
}

Selection SelectionFlags::selection() const {
  Require(batch_size >= kUnknown, "--batch-size cannot be negative");
  Selection selection{
      .signature = signature, .batch_size = batch_size, .add_needed = config.empty()};
  Interface& given = selection.given;
  given = ReadConfig(config);
  for (const std::string& text : feeds) {
    const auto [name, shape] = ParseNamedShape(text);
    given.feeds.push_back({name, shape});
  }
  given.fetches.append_range(fetches);
  for (const auto* list : {&variables, &read_only}) {
    for (const std::string& text : *list) {
      const auto [name, shape] = ParseNamedShape(text);
      given.variables.push_back({.node = name, .shape = shape, .read_only = list == &read_only});
    }
  }
  return selection;
}

}  // namespace trestle::cli
