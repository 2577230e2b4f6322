// The types of layers and the keys of a job, as the code reads them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace shoal {

enum class ReferenceFormat : std::uint8_t { text, json, markdown };

// Of all types, with those of the plugins that are loaded, or of one. Refuses an unknown one.
std::string layer_reference(ReferenceFormat format, std::string_view type = {});

// Of all keys, or of those whose dotted names start with `prefix`. Refuses a prefix that no key has.
std::string key_reference(ReferenceFormat format, std::string_view prefix = {});

// Where the written meanings disagree with what the code reads, of variations of its probes or of these jobs.
std::vector<std::string> audit_reference(const std::vector<std::filesystem::path>& jobs);

}  // namespace shoal
