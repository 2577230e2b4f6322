// The host's memory: how much there is, and address space in it.
#pragma once

#include <filesystem>

#include "shoal/framework/device.h"

namespace shoal {

constexpr Index kSpareBytes = 32;  // A vector load may start at the last float.
constexpr Index kHugePage = Index{2} << 20;

Index total_host_memory();

// Whether `ulimit -d` or `ulimit -v` is set. It may be called before any library is set up.
bool address_space_is_limited();

// What this process can still take before the system, or a control group above it, would kill it.
// `root` stands for "/".
Index free_host_memory(const std::filesystem::path& root = "/");

// Linux grants memory that it does not have, and kills whoever touches it. This fails with an error instead.
class HostReservation final : public Reservation {
 public:
  // The bytes are counted for `owner`, if given.
  HostReservation(Index bytes, Device* owner);
  HostReservation(const HostReservation&) = delete;
  HostReservation& operator=(const HostReservation&) = delete;
  ~HostReservation() override;

  std::byte* data() const override { return data_; }
  void commit(Index bytes) override;
  Index committed() const { return committed_; }

 private:
  Device* owner_;
  Index reserved_;
  Index committed_ = 0;
  std::byte* data_ = nullptr;
};

}  // namespace shoal
