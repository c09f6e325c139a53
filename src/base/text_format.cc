#include "base/text_format.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <string>

#include "trestle/base/error.h"
#include "trestle/base/limits.h"

namespace trestle {
namespace {

namespace pb = google::protobuf;

struct FirstError : pb::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    if (text.empty())
      text = Format("line {}, column {}: {}", line + 1, column + 1, std::string(message));
  }
  std::string text;
};

}  // namespace

void ParseText(std::string_view text, std::string_view what, pb::Message& message) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Require(std::ssize(text) <= kMaxFileBytes, Cause::kLimit, "the text is larger than 2 GB");
  // To the parser that is one line, so the first comment would swallow the rest.
  Require(!text.contains('\r') || text.contains('\n'),
          "the lines of the text end in CR alone; save it with LF or CRLF");

  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  Require(parser.Parse(&stream, &message), "the text is not {}: {}", what, error.text);
}

}  // namespace trestle
