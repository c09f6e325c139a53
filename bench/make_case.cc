// make_case LAYOUT NODES none|tpu FOLDER: writes graph.pb, config.pbtxt and devices.txt there.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "base/files.h"
#include "graphs.h"
#include "trestle/base/status.h"
#include "trestle/graph/io.h"

namespace trestle::bench {
namespace {

void MakeCase(const std::vector<std::string>& arguments) {
  Require(arguments.size() == 4, "usage: make_case LAYOUT NODES none|tpu FOLDER");
  const auto* const name = std::ranges::find(kLayoutNames, arguments[0]);
  Require(name != kLayoutNames.end(), "the layouts are {}",
          fmt::to_string(fmt::join(kLayoutNames, ", ")));
  const Sample sample =
      MakeSample(static_cast<Layout>(name - kLayoutNames.begin()), std::stoll(arguments[1]),
                 arguments[2] == "tpu" ? Marks::kTpu : Marks::kNone);
  const auto write = [&](std::string_view file, std::string_view bytes) {
    PendingFile(Format("{}/{}", arguments[3], file), [&](Sink sink) { sink(bytes); }).Commit();
  };
  const Graph graph = OrThrow(ReadGraph(sample.graph_def, nullptr));
  const Shape fed = graph[graph.Find("x")].attr("shape").shape();
  write(
      "config.pbtxt",
      Format(R"(feed {{ id {{ node_name: "x" }} shape {{ dim {{ size: {} }} dim {{ size: {} }} }} }}
fetch {{ id {{ node_name: "y" }} }}
)",
             fed.dim(0), fed.dim(1)));
  write("devices.txt", fmt::to_string(fmt::join(sample.devices, ",")));
  write("graph.pb", sample.graph_def);
}

}  // namespace
}  // namespace trestle::bench

int main(int argc, char** argv) {
  const absl::Status status =
      trestle::Guarded([&] { trestle::bench::MakeCase({argv + 1, argv + argc}); });
  if (!status.ok()) std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}
