// Checks the gate's gradients, and compares the GPU with the CPU if there is one.
#include <iostream>

#include "shoal/engine/extension.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: check_gate PLUGIN\n";
    return 2;
  }
  try {
    shoal::load_plugin(argv[1]);
    const shoal::LayerCheck check = shoal::check_layer("example.gate");
    std::cout << check.report;
    return check.passed ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
