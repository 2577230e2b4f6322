#include <cublasLt.h>

#include <array>
#include <map>

#include "shoal/framework/cuda_support.h"
#include "shoal/framework/gemm.h"

namespace shoal::detail {
namespace {

constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;
constexpr std::size_t kMostPlans = 4096;

void check(cublasStatus_t status, const char* action) {
  ensure(status == CUBLAS_STATUS_SUCCESS, "cuBLASLt could not {}: {}", action,
         cublasLtGetStatusString(status));
}

template <class Opaque>
using Owned = std::unique_ptr<Opaque, cublasStatus_t (*)(Opaque*)>;

// cuBLASLt is column-major, so it sees each tensor transposed and computes out' = b' a'.
Owned<cublasLtMatrixLayoutOpaque_t> layout_of(const Tensor& tensor) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, tensor.type == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F,
                                   tensor.cols, tensor.rows, tensor.stride),
        "describe a matrix");
  return {layout, cublasLtMatrixLayoutDestroy};
}

std::uint32_t alignment_of(const Tensor& tensor) {
  const auto bits =
      reinterpret_cast<std::uintptr_t>(tensor.data) | (tensor.stride * size_of(tensor.type)) | 16U;
  return static_cast<std::uint32_t>(bits & -bits);
}

const Tensor& addend_of(const Product& product) {
  return product.addend.present() ? product.addend : product.out;
}

cublasLtHandle_t handle() {
  static cublasLtHandle_t shared = [] {
    cublasLtHandle_t created = nullptr;
    check(cublasLtCreate(&created), "start");
    return created;
  }();
  return shared;
}

// The algorithm is the heuristic's first choice. Timing candidates would make runs differ in their bits.
class Plan {
 public:
  explicit Plan(const Product& product)
      : left_(layout_of(product.b.tensor)),
        right_(layout_of(product.a.tensor)),
        addend_(layout_of(addend_of(product))),
        out_(layout_of(product.out)) {
    cublasLtMatmulDesc_t operation = nullptr;
    check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), "describe a product");
    operation_.reset(operation);
    set(CUBLASLT_MATMUL_DESC_TRANSA, product.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, product.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    const cublasLtEpilogue_t with_bias = product.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    const cublasLtEpilogue_t without = product.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, product.bias.present() ? with_bias : without);
    if (product.bias.present()) {
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias.data);
    }
    choose_algorithm(product);
  }

  void run(Device& device, const Product& product) {
    if (product.bias.present()) {
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias.data);
    }
    const float alpha = 1;
    const float beta = product.addend.present() ? 1 : 0;
    void* workspace = device.workspace(static_cast<Index>(choice_.workspaceSize));
    check(cublasLtMatmul(handle(), operation_.get(), &alpha, product.b.tensor.data, left_.get(),
                         product.a.tensor.data, right_.get(), &beta, addend_of(product).data, addend_.get(),
                         product.out.data, out_.get(), &choice_.algo, workspace, choice_.workspaceSize,
                         stream_of(device)),
          "multiply");
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof(value)),
          "set an option");
  }

  void choose_algorithm(const Product& product) {
    cublasLtMatmulPreference_t raw = nullptr;
    check(cublasLtMatmulPreferenceCreate(&raw), "describe preferences");
    const Owned<cublasLtMatmulPreferenceOpaque_t> preference(raw, cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(raw, attribute, &value, sizeof(value)), "set a preference");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.b.tensor));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.a.tensor));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(addend_of(product)));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(product.out));
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle(), operation_.get(), left_.get(), right_.get(), addend_.get(),
                                         out_.get(), raw, 1, &choice_, &found),
          "choose an algorithm");
    ensure(found > 0, "cuBLASLt has no algorithm for {} x {} x {}", product.out.rows, product.a.cols(),
           product.out.cols);
  }

  Owned<cublasLtMatmulDescOpaque_t> operation_{nullptr, cublasLtMatmulDescDestroy};
  Owned<cublasLtMatrixLayoutOpaque_t> left_, right_, addend_, out_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

using PlanKey = std::array<Index, 24>;

PlanKey key_of(const Product& product) {
  PlanKey key{product.a.transposed, product.b.transposed, product.bias.present(), product.relu};
  std::size_t next = 4;
  for (const Tensor& tensor : {product.a.tensor, product.b.tensor, addend_of(product), product.out}) {
    for (const Index fact : {tensor.rows, tensor.cols, tensor.stride, static_cast<Index>(tensor.type),
                             Index{alignment_of(tensor)}}) {
      key[next++] = fact;
    }
  }
  return key;
}

}  // namespace

void gemm_cuda(Device& device, const Product& product) {
  thread_local std::map<PlanKey, Plan> plans;
  if (plans.size() > kMostPlans) {
    plans.clear();
  }
  plans.try_emplace(key_of(product), product).first->second.run(device, product);
}

}  // namespace shoal::detail
