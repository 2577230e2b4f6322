#include "shoal/io/checkpoint_piece.h"

namespace shoal::checkpoint {

std::string pack_names(const std::vector<std::string>& names) {
  std::string packed;
  for (const std::string& name : names) {
    const std::uint64_t length = name.size();
    packed.append(reinterpret_cast<const char*>(&length), sizeof(length));
    packed += name;
  }
  return packed;
}

std::vector<std::string> unpack_names(std::string_view& packed) {
  std::vector<std::string> names;
  std::uint64_t length = 0;
  while (packed.size() >= sizeof(length)) {
    std::memcpy(&length, packed.data(), sizeof(length));
    if (length > packed.size() - sizeof(length)) {
      break;
    }
    names.emplace_back(packed.substr(sizeof(length), length));
    packed.remove_prefix(sizeof(length) + length);
  }
  return names;
}

}  // namespace shoal::checkpoint
