// Bridges the binary GraphDef on standard input for one TPU, through libtrestle.so.
#include <stdio.h>

#include "trestle/c_api.h"

int main(void) {
  static char graph[1 << 20];
  const size_t size = fread(graph, 1, sizeof graph, stdin);
  const char* const devices[] = {"/device:CPU:0", "/device:TPU_SYSTEM:0", "/device:TPU:0"};
  const TrestleBridgeOptions options = {.devices = devices, .num_devices = 3, .emit_hlo = 1};

  const TrestleResult* result = trestle_bridge((TrestleBytes){graph, size}, &options);
  printf("%s%s", result->message.data, result->report.data);
  const int worked = result->bridged && result->num_modules == 1;
  trestle_free(result);
  return !worked;
}
