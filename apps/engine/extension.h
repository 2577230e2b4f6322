// Layers of your own: how to write, register and check one.
//
// This header is public: what compiles against it, and uses only the names that docs/extending.md lists,
// keeps compiling in later releases. The headers that it includes have many more names, which may change.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shoal/engine/plugins.h"
#include "shoal/engine/version.h"
#include "shoal/framework/gemm.h"
#include "shoal/framework/layer.h"
#include "shoal/framework/options.h"
#include "shoal/framework/reduce.h"

// Where Shoal is built for GPUs, only a .cu file can launch kernels.
#if defined(__CUDACC__) || !SHOAL_HAS_CUDA
#include "shoal/framework/launch.h"
#endif

namespace shoal {

// A key's type, default and bounds are not stated here: they are those that the code reads it with.
struct KeyMeaning {
  std::string key;
  std::string meaning;
  // In words, and only where the code has no single answer, as for a default that follows the input's width.
  std::string default_rule;
  std::string range_rule;
};

// One use of a layer.
struct LayerExample {
  std::vector<Index> input_widths;
  std::string keys;  // Lines of TOML.
};

struct LayerType {
  // Letters, digits, '_', '-' and '.'. No type of Shoal's own will ever have a dot.
  std::string name;
  std::string summary;
  std::string inputs;
  std::vector<KeyMeaning> keys;
  // At least one. They are what `check_layer` runs, and together they must reach every key.
  std::vector<LayerExample> examples;
  std::unique_ptr<Layer> (*make)(Setup& setup, Options& keys) = nullptr;
};

// For `LayerType::make`.
template <class L>
std::unique_ptr<Layer> make_layer(Setup& setup, Options& keys) {
  return std::make_unique<L>(setup, keys);
}

// Lets this process's jobs and models name the type. Throws a std::runtime_error if another has its name.
void register_layer(const LayerType& type);

struct LayerCheck {
  bool passed = false;
  std::string report;  // A line for each check, and one for each thing that is wrong.
};

// Tests the passes of each example, also on a GPU if there is one. The type need not be registered.
LayerCheck check_layer(const LayerType& type);
// The same for one that is, such as a plugin's.
LayerCheck check_layer(std::string_view type);

}  // namespace shoal

#if SHOAL_HAS_CUDA
#define SHOAL_PLUGIN_STAMP SHOAL_RELEASE " with CUDA"
#else
#define SHOAL_PLUGIN_STAMP SHOAL_RELEASE " without CUDA"
#endif
#define SHOAL_PLUGIN_SECTION ".shoal_plugin"

// Makes a shared library a plugin with these `LayerType`s. It stands once, outside any namespace.
#define SHOAL_PLUGIN(...)                                                                                 \
  extern "C" {                                                                                            \
  __attribute__((used, visibility("default"), section(SHOAL_PLUGIN_SECTION))) char shoal_plugin_stamp[] = \
      SHOAL_PLUGIN_STAMP;                                                                                 \
  __attribute__((visibility("default"))) void shoal_plugin_types(std::vector<shoal::LayerType>* types) {  \
    *types = {__VA_ARGS__};                                                                               \
  }                                                                                                       \
  }
