#include "shoal/engine/elf_section.h"

#include <elf.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

class LibraryFile {
 public:
  explicit LibraryFile(const std::filesystem::path& file) : stream_(file, std::ios::binary) {
    require(stream_.is_open(), "it cannot be opened: {}", std::strerror(errno));
    size_ = std::filesystem::file_size(file);
    require(size_ >= SELFMAG && bytes(0, SELFMAG) == ELFMAG, "it is not a shared library");
    header_ = record<Elf64_Ehdr>(0);
    require(header_.e_ident[EI_CLASS] == ELFCLASS64 && header_.e_type == ET_DYN,
            "it is not a shared library of 64 bits");
  }

  std::optional<std::string> find(std::string_view name) {
    const std::string names = contents(section(header_.e_shstrndx));
    for (std::size_t number = 0; number < header_.e_shnum; ++number) {
      const Elf64_Shdr entry = section(number);
      if (entry.sh_name < names.size() && name == &names[entry.sh_name]) {
        return contents(entry);
      }
    }
    return {};
  }

 private:
  std::string bytes(std::uint64_t offset, std::uint64_t count) {
    require(offset <= size_ && count <= size_ - offset, "it is cut short or damaged");
    std::string read(count, '\0');
    stream_.seekg(static_cast<std::streamoff>(offset));
    stream_.read(read.data(), static_cast<std::streamsize>(count));
    require(stream_.good(), "it cannot be read");
    return read;
  }

  template <class T>
  T record(std::uint64_t offset) {
    T value{};
    std::memcpy(&value, bytes(offset, sizeof(T)).data(), sizeof(T));
    return value;
  }

  Elf64_Shdr section(std::size_t number) {
    return record<Elf64_Shdr>(header_.e_shoff + number * sizeof(Elf64_Shdr));
  }

  std::string contents(const Elf64_Shdr& entry) { return bytes(entry.sh_offset, entry.sh_size); }

  std::ifstream stream_;
  std::uint64_t size_ = 0;
  Elf64_Ehdr header_{};
};

}  // namespace

std::optional<std::string> read_elf_section(const std::filesystem::path& file, std::string_view name) {
  return LibraryFile(file).find(name);
}

}  // namespace shoal
