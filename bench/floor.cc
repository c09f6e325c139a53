// The least that a command could do. It loads the libraries that `trestle` loads, and with
// `floor INPUT OUTPUT SIZE` reads one file and writes that many bytes to another.
#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 4) return argc == 1 ? 0 : 2;
  std::FILE* input = std::fopen(argv[1], "rbe");
  std::FILE* output = std::fopen(argv[2], "wbe");
  if (input == nullptr || output == nullptr) return 1;
  std::vector<char> buffer(size_t{128} << 10);
  while (std::fread(buffer.data(), 1, buffer.size(), input) > 0) continue;
  for (size_t left = std::stoull(argv[3]); left > 0;) {
    const size_t written = std::fwrite(buffer.data(), 1, std::min(left, buffer.size()), output);
    if (written == 0) return 1;
    left -= written;
  }
  return std::fclose(input) == 0 && std::fclose(output) == 0 ? 0 : 1;
}
