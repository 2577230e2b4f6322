#include <nccl.h>

#include <utility>

#include "shoal/comm/group.h"
#include "shoal/framework/activity.h"
#include "shoal/framework/cuda_support.h"

namespace shoal {
namespace {

ncclDataType_t to_nccl(DType type) {
  switch (type) {
    case DType::f32:
      return ncclFloat32;
    case DType::bf16:
      return ncclBfloat16;
    case DType::f64:
      return ncclFloat64;
    case DType::i32:
      return ncclInt32;
    case DType::i64:
      return ncclInt64;
    default:
      return ncclUint8;
  }
}

ncclRedOp_t to_nccl(Reduction reduction) {
  switch (reduction) {
    case Reduction::max:
      return ncclMax;
    case Reduction::min:
      return ncclMin;
    default:
      return ncclSum;
  }
}

void check_setup(ncclResult_t status, const char* call) {
  ensure(status == ncclSuccess, "{} failed: {}: {}", call, ncclGetErrorString(status),
         ncclGetLastError(nullptr));
}

// It only queues work, but waits for the peers whenever it has yet to connect to them.
struct Call {
  explicit Call(const char* name) : work(Span::Kind::collective, name), waiting(name) {}

  Span work;
  Waiting waiting;
};

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(ncclComm_t handle, Device& device) : handle_(handle), device_(device) {
    check(ncclCommUserRank(handle_, &rank_), "ncclCommUserRank");
    check(ncclCommCount(handle_, &size_), "ncclCommCount");
  }

  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  ~NcclCommunicator() override {
    if (handle_ != nullptr) {
      const Waiting waiting("the end of NCCL");
      // Destroying waits for peers, which an error may have left behind.
      std::uncaught_exceptions() == 0 ? ncclCommDestroy(handle_) : ncclCommAbort(handle_);
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_reduce(void* data, Index count, DType type, Reduction reduction) override {
    const Call call("an NCCL all-reduce");
    check(ncclAllReduce(data, data, count, to_nccl(type), to_nccl(reduction), handle_, stream_of(device_)),
          "ncclAllReduce");
  }

  void all_gather(const void* mine, void* all, Index bytes_each) override {
    const Call call("an NCCL all-gather");
    check(ncclAllGather(mine, all, bytes_each, ncclUint8, handle_, stream_of(device_)), "ncclAllGather");
  }

  void broadcast(void* data, Index bytes, int root) override {
    const Call call("an NCCL broadcast");
    check(ncclBroadcast(data, data, bytes, ncclUint8, root, handle_, stream_of(device_)), "ncclBroadcast");
  }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    const Call call("an NCCL all-to-all");
    check(ncclGroupStart(), "ncclGroupStart");
    for (const Transfer& send : sends) {
      if (send.bytes > 0) {
        check(ncclSend(send.data, send.bytes, ncclUint8, send.peer, handle_, stream_of(device_)), "ncclSend");
      }
    }
    for (const Transfer& receive : receives) {
      if (receive.bytes > 0) {
        check(ncclRecv(receive.data, receive.bytes, ncclUint8, receive.peer, handle_, stream_of(device_)),
              "ncclRecv");
      }
    }
    check(ncclGroupEnd(), "ncclGroupEnd");
  }

  void start_sum(float* data, Index count, SumFor who) override {
    device_.branch(Stream::collectives, [&] {
      if (who == SumFor::all) {
        all_reduce(data, count, DType::f32, Reduction::sum);
        return;
      }
      const Call call("an NCCL reduce-scatter");
      const Index share = count / size_;
      check(ncclReduceScatter(data, data + rank_ * share, share, ncclFloat32, ncclSum, handle_,
                              stream_of(device_)),
            "ncclReduceScatter");
    });
  }

  void advance() override {
    ncclResult_t status = ncclSuccess;
    check(ncclCommGetAsyncError(handle_, &status), "ncclCommGetAsyncError");
    check(status, "an earlier NCCL operation");
  }

  void finish_sums() override {
    advance();
    device_.join(Stream::collectives);
  }

  void await() override {
    const Waiting waiting("NCCL's work on the GPU");
    while (cudaStreamQuery(stream_of(device_)) == cudaErrorNotReady) {
      advance();
    }
  }

  std::unique_ptr<Communicator> split(int colour, int position) override {
    const Waiting waiting("the start of NCCL");
    ncclComm_t part = nullptr;
    check(ncclCommSplit(handle_, colour, position, &part, nullptr), "ncclCommSplit");
    return std::make_unique<NcclCommunicator>(part, device_);
  }

 private:
  // Aborting ends the kernels that are stuck, so that the process can exit.
  void check(ncclResult_t status, const char* call) {
    if (status != ncclSuccess) {
      const std::string detail = ncclGetLastError(handle_);
      ncclCommAbort(std::exchange(handle_, nullptr));
      fail("{} failed: {}: {}", call, ncclGetErrorString(status), detail);
    }
  }

  ncclComm_t handle_;
  Device& device_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(Communicator& host, Device& device) {
  ncclUniqueId id{};
  collectively(host, [&] {
    if (host.rank() == 0) {
      check_setup(ncclGetUniqueId(&id), "ncclGetUniqueId");
    }
  });
  host.broadcast(&id, sizeof(id), 0);
  const Waiting waiting("the start of NCCL");
  ncclComm_t handle = nullptr;
  check_setup(ncclCommInitRank(&handle, host.size(), id, host.rank()), "ncclCommInitRank");
  return std::make_unique<NcclCommunicator>(handle, device);
}

}  // namespace shoal
