// Usage: check_types PLUGIN TYPE...
#include <iostream>

#include "shoal/engine/extension.h"

int main(int argc, char** argv) {
  shoal::load_plugin(argv[1]);
  bool passed = true;
  for (int i = 2; i < argc; ++i) {
    const shoal::LayerCheck check = shoal::check_layer(argv[i]);
    std::cout << check.report;
    passed = passed && check.passed;
  }
  return passed ? 0 : 1;
}
