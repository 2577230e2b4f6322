#include <cstring>

#include "shoal/comm/communicator.h"
#include "shoal/framework/device.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

class SoloCommunicator final : public Communicator {
 public:
  explicit SoloCommunicator(Device* device) : device_(device) {}

  int rank() const override { return 0; }
  int size() const override { return 1; }

  void all_reduce(void* /*data*/, Index /*count*/, DType /*type*/, Reduction /*reduction*/) override {}
  void broadcast(void* /*data*/, Index /*bytes*/, int /*root*/) override {}
  void start_sum(float* /*data*/, Index /*count*/, SumFor /*who*/) override {}
  void finish_sums() override {}

  void all_gather(const void* mine, void* all, Index bytes_each) override { copy(all, mine, bytes_each); }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    const std::vector<Transfer> from = without_empty(sends);
    const std::vector<Transfer> to = without_empty(receives);
    ensure(from.size() == to.size(), "{} sends meet {} receives", from.size(), to.size());
    for (std::size_t i = 0; i < from.size(); ++i) {
      ensure(from[i].bytes == to[i].bytes, "a send of {} bytes meets a receive of {}", from[i].bytes,
             to[i].bytes);
      copy(to[i].data, from[i].data, from[i].bytes);
    }
  }

  std::unique_ptr<Communicator> split(int /*colour*/, int /*position*/) override {
    return std::make_unique<SoloCommunicator>(device_);
  }

 private:
  static std::vector<Transfer> without_empty(std::span<const Transfer> transfers) {
    std::vector<Transfer> kept(transfers.begin(), transfers.end());
    std::erase_if(kept, [](const Transfer& transfer) { return transfer.bytes == 0; });
    return kept;
  }

  void copy(void* to, const void* from, Index bytes) const {
    if (device_ != nullptr) {
      device_->copy(to, from, bytes);
    } else if (bytes > 0) {
      std::memmove(to, from, static_cast<std::size_t>(bytes));
    }
  }

  Device* device_;
};

}  // namespace

std::unique_ptr<Communicator> make_solo_communicator(Device* device) {
  return std::make_unique<SoloCommunicator>(device);
}

}  // namespace shoal
