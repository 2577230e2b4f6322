#include "shoal/framework/host_memory.h"

#include <omp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>

#include "shoal/framework/error.h"
#include "shoal/framework/forking.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

// Left for the rest of the program, and for ranks that grow at the same moment.
constexpr Index kMargin = Index{256} << 20;
constexpr Index kPiece = 4 * kHugePage;
constexpr int kMostTouchers = 8;
constexpr Index kSmallestPage = 4096;

// The number after `label` at the start of a line, or with no label the first number.
std::optional<Index> read_number(const fs::path& file, std::string_view label = {}) {
  std::ifstream input(file);
  for (std::string line; std::getline(input, line);) {
    Index number = 0;
    if (line.starts_with(label) && std::istringstream(line.substr(label.size())) >> number) {
      return number;
    }
  }
  return {};
}

// Cached files do not count, since the kernel drops them first.
Index free_in_groups(const fs::path& mount, fs::path group, const char* limit_file, const char* used_label) {
  Index least = total_host_memory();
  for (;; group = group.parent_path()) {
    const std::optional<Index> limit = read_number(mount / group / limit_file);
    if (limit && *limit < total_host_memory()) {
      least = std::min(least, *limit - read_number(mount / group / "memory.stat", used_label).value_or(0));
    }
    if (group.empty()) {
      return least;
    }
  }
}

// The system zeroes a page for whoever touches it first.
void touch_pages(int threads, std::byte* data, Index bytes) {
#pragma omp parallel for num_threads(usable_threads(threads)) if (threads > 1 && bytes > kPiece)
  for (Index offset = 0; offset < bytes; offset += kSmallestPage) {
    data[offset] = std::byte{0};
  }
}

}  // namespace

Index total_host_memory() {
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

bool address_space_is_limited() {
  rlimit data{};
  rlimit all{};
  return getrlimit(RLIMIT_DATA, &data) == 0 && getrlimit(RLIMIT_AS, &all) == 0 &&
         (data.rlim_cur != RLIM_INFINITY || all.rlim_cur != RLIM_INFINITY);
}

Index free_host_memory(const fs::path& root) {
  const std::optional<Index> available_kib = read_number(root / "proc/meminfo", "MemAvailable:");
  Index least = available_kib ? *available_kib * 1024 : total_host_memory();
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "number:controllers:path", and the path may have colons too.
    const std::size_t path_start = line.find(':', line.find(':') + 1) + 1;
    const fs::path group = fs::path(line.substr(path_start)).relative_path();
    if (line.starts_with("0::")) {
      least = std::min(least, free_in_groups(root / "sys/fs/cgroup", group, "memory.max", "anon "));
    } else if (line.find(":memory:") != std::string::npos) {
      least = std::min(
          least, free_in_groups(root / "sys/fs/cgroup/memory", group, "memory.limit_in_bytes", "total_rss "));
    }
  }
  return std::max<Index>(least, 0);
}

HostReservation::HostReservation(Index bytes, Device* owner)
    : owner_(owner), reserved_(round_up(bytes + kSpareBytes, kHugePage)) {
  void* address = mmap(nullptr, reserved_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ensure(address != MAP_FAILED, "cannot reserve {} of address space; raise `ulimit -v`",
         describe_bytes(reserved_));
  data_ = static_cast<std::byte*>(address);
  madvise(data_, reserved_, MADV_HUGEPAGE);
}

HostReservation::~HostReservation() {
  munmap(data_, reserved_);
  if (owner_ != nullptr) {
    owner_->count_bytes(-committed_);
  }
}

void HostReservation::commit(Index bytes) {
  const Index wanted = round_up(bytes + kSpareBytes, kHugePage);
  ensure(wanted <= reserved_, "the host is out of memory");
  // In pieces that are touched at once, so that ranks which grow together see what the others have taken.
  while (committed_ < wanted) {
    const int threads = owner_ != nullptr ? owner_->threads() : omp_get_max_threads();
    const Index more = std::min(wanted - committed_, std::min(threads, kMostTouchers) * kPiece);
    ensure(wanted - committed_ + kMargin <= free_host_memory() &&
               mprotect(data_ + committed_, more, PROT_READ | PROT_WRITE) == 0,
           "the host is out of memory");
    touch_pages(std::min(threads, kMostTouchers), data_ + committed_, more);
    if (owner_ != nullptr) {
      owner_->count_bytes(more);
    }
    committed_ += more;
  }
}

}  // namespace shoal
