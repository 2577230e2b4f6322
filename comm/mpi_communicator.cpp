#include "shoal/comm/mpi_communicator.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <utility>

#include "shoal/framework/activity.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

void check(int status, const char* call) {
  if (status != MPI_SUCCESS) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    fail("{} failed: {}", call, text.data());
  }
}

MPI_Datatype to_mpi(DType type) {
  switch (type) {
    case DType::f32:
      return MPI_FLOAT;
    case DType::f64:
      return MPI_DOUBLE;
    case DType::i32:
      return MPI_INT32_T;
    case DType::i64:
      return MPI_INT64_T;
    case DType::u8:
      return MPI_UINT8_T;
    default:
      fail("MPI cannot reduce bf16");
  }
}

MPI_Op to_mpi(Reduction reduction) {
  switch (reduction) {
    case Reduction::max:
      return MPI_MAX;
    case Reduction::min:
      return MPI_MIN;
    default:
      return MPI_SUM;
  }
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(MPI_Comm handle, Index piece_bytes) : handle_(handle), piece_bytes_(piece_bytes) {
    MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(handle_, &rank_);
    MPI_Comm_size(handle_, &size_);
  }

  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;

  ~MpiCommunicator() override {
    int finalized = 0;
    MPI_Finalized(&finalized);
    // Freeing is collective, and an error may be unwinding this rank alone.
    if (finalized == 0 && std::uncaught_exceptions() == 0) {
      MPI_Comm_free(&handle_);
    }
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_reduce(void* data, Index count, DType type, Reduction reduction) override {
    const Waiting waiting("an all-reduce");
    in_pieces(data, count, size_of(type), [&](void* piece, int length) {
      check(MPI_Allreduce(MPI_IN_PLACE, piece, length, to_mpi(type), to_mpi(reduction), handle_),
            "MPI_Allreduce");
    });
  }

  void all_gather(const void* mine, void* all, Index bytes_each) override {
    const Waiting waiting("an all-gather");
    const bool is_in_place = mine == static_cast<std::byte*>(all) + rank_ * bytes_each;
    if (bytes_each <= piece_bytes_ / size_) {
      const auto length = static_cast<int>(bytes_each);
      check(
          MPI_Allgather(is_in_place ? MPI_IN_PLACE : mine, length, MPI_BYTE, all, length, MPI_BYTE, handle_),
          "MPI_Allgather");
      return;
    }
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    for (int peer = 0; peer < size_; ++peer) {
      if (is_in_place && peer == rank_) {
        continue;
      }
      sends.push_back({peer, const_cast<void*>(mine), bytes_each});
      receives.push_back({peer, static_cast<std::byte*>(all) + peer * bytes_each, bytes_each});
    }
    exchange(sends, receives);
  }

  void broadcast(void* data, Index bytes, int root) override {
    const Waiting waiting("a broadcast");
    in_pieces(data, bytes, 1, [&](void* piece, int length) {
      check(MPI_Bcast(piece, length, MPI_BYTE, root, handle_), "MPI_Bcast");
    });
  }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    const Waiting waiting("an all-to-all");
    for (const Transfer& receive : receives) {
      in_pieces(receive.data, receive.bytes, 1, [&](void* piece, int length) {
        check(MPI_Irecv(piece, length, MPI_BYTE, receive.peer, 0, handle_, &messages_.emplace_back()),
              "MPI_Irecv");
      });
    }
    for (const Transfer& send : sends) {
      in_pieces(send.data, send.bytes, 1, [&](void* piece, int length) {
        check(MPI_Isend(piece, length, MPI_BYTE, send.peer, 0, handle_, &messages_.emplace_back()),
              "MPI_Isend");
      });
    }
    wait_for(messages_);
  }

  void start_sum(float* data, Index count, SumFor who) override {
    if (who == SumFor::shares && count > 0 && count * Index{sizeof(float)} <= piece_bytes_) {
      const Index length = count / size_;
      Share& share = shares_under_way_ < shares_.size() ? shares_[shares_under_way_] : shares_.emplace_back();
      ++shares_under_way_;
      share.place = data + rank_ * length;
      share.sums.resize(length);
      check(MPI_Ireduce_scatter_block(data, share.sums.data(), static_cast<int>(length), MPI_FLOAT, MPI_SUM,
                                      handle_, &sums_.emplace_back()),
            "MPI_Ireduce_scatter_block");
      return;
    }
    in_pieces(data, count, sizeof(float), [&](void* piece, int length) {
      check(MPI_Iallreduce(MPI_IN_PLACE, piece, length, MPI_FLOAT, MPI_SUM, handle_, &sums_.emplace_back()),
            "MPI_Iallreduce");
    });
  }

  void advance() override {
    int done = 0;
    check(MPI_Testall(static_cast<int>(sums_.size()), sums_.data(), &done, MPI_STATUSES_IGNORE),
          "MPI_Testall");
  }

  void finish_sums() override {
    const Waiting waiting("a sum of gradients");
    wait_for(sums_);
    for (const Share& share : std::span(shares_).first(std::exchange(shares_under_way_, 0))) {
      std::ranges::copy(share.sums, share.place);
    }
  }

  std::unique_ptr<Communicator> split(int colour, int position) override {
    const Waiting waiting("the forming of a group");
    MPI_Comm part = MPI_COMM_NULL;
    check(MPI_Comm_split(handle_, colour, position, &part), "MPI_Comm_split");
    return std::make_unique<MpiCommunicator>(part, piece_bytes_);
  }

 private:
  // In place, MPI would put it at the start of the data, over other numbers and the gaps between them.
  struct Share {
    float* place = nullptr;
    std::vector<float> sums;
  };

  template <class Call>
  void in_pieces(void* data, Index count, Index element_bytes, const Call& call) const {
    const Index most = piece_bytes_ / element_bytes;
    for (Index done = 0; done < count; done += most) {
      call(static_cast<std::byte*>(data) + done * element_bytes,
           static_cast<int>(std::min(most, count - done)));
    }
  }

  static void wait_for(std::vector<MPI_Request>& requests) {
    check(MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE),
          "MPI_Waitall");
    requests.clear();
  }

  MPI_Comm handle_;
  Index piece_bytes_;
  int rank_ = 0;
  int size_ = 1;
  std::vector<MPI_Request> messages_;
  std::vector<MPI_Request> sums_;
  std::vector<Share> shares_;
  std::size_t shares_under_way_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_world(Index piece_bytes) {
  MPI_Comm copy = MPI_COMM_NULL;
  check(MPI_Comm_dup(MPI_COMM_WORLD, &copy), "MPI_Comm_dup");
  return std::make_unique<MpiCommunicator>(copy, piece_bytes);
}

std::unique_ptr<Communicator> make_mpi_node() {
  MPI_Comm node = MPI_COMM_NULL;
  check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node),
        "MPI_Comm_split_type");
  return std::make_unique<MpiCommunicator>(node, kMpiPieceBytes);
}

}  // namespace shoal
