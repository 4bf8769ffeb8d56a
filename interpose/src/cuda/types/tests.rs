use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use super::*;
use crate::cuda::dump::calls::DumpSetting;
use crate::cuda::twins::calls as twins;

macro_rules! facts {
    ($($theirs:literal = $ours:expr),* $(,)?) => { vec![$(($theirs, $ours as u64)),*] };
}

#[test]
#[ignore = "needs NVIDIA's headers: set CUDA_INCLUDE to the folder that holds cuda.h and cupti.h"]
fn declarations_match_nvidias_headers() {
    let mut facts = facts![
        "CUDA_ERROR_INVALID_VALUE" = INVALID_VALUE,
        "CUDA_ERROR_OUT_OF_MEMORY" = OUT_OF_MEMORY,
        "CUDA_ERROR_NO_DEVICE" = NO_DEVICE,
        "CUDA_ERROR_NOT_READY" = NOT_READY,
        "CUDA_ERROR_NOT_SUPPORTED" = NOT_SUPPORTED,
        "CU_EVENT_DISABLE_TIMING" = twins::EVENT_WITHOUT_TIMING,
        "CU_LIMIT_STACK_SIZE" = twins::LIMIT_STACK_SIZE,
        "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT" = twins::DEVICE_MULTIPROCESSORS,
        "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR" = twins::DEVICE_MAJOR,
        "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR" = twins::DEVICE_MINOR,
        "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK" = twins::FUNCTION_MOST_THREADS,
        "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES" = twins::FUNCTION_SHARED_BYTES,
        "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES" = twins::FUNCTION_LOCAL_BYTES,
        "CU_FUNC_ATTRIBUTE_NUM_REGS" = twins::FUNCTION_REGISTERS,
        "CU_FUNC_ATTRIBUTE_PTX_VERSION" = twins::FUNCTION_ARCHITECTURE,
        "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES" = twins::FUNCTION_SETTINGS[0],
        "CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE" = twins::FUNCTION_SETTINGS[6],
        "CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH" = twins::GRAPH_MEMORY_PEAK,
        "CU_GRAPH_NODE_TYPE_KERNEL" = twins::NODE_KERNEL,
        "CU_GRAPH_NODE_TYPE_GRAPH" = twins::NODE_GRAPH,
        "CU_GRAPH_NODE_TYPE_CONDITIONAL" = twins::NODE_CONDITIONAL,
        "CU_JIT_GENERATE_LINE_INFO" = twins::JIT_GENERATE_LINE_INFO,
        "sizeof(CUDA_KERNEL_NODE_PARAMS_v2)" = size_of::<twins::KernelNode>(),
        "offsetof(CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes)" = offset_of!(twins::KernelNode, shared_bytes),
        "CU_COREDUMP_ENABLE_ON_EXCEPTION" = DumpSetting::OnException,
        "CU_COREDUMP_FILE" = DumpSetting::File,
        "CU_COREDUMP_GENERATION_FLAGS" = DumpSetting::Flags,
        "(size_t)CU_STREAM_LEGACY" = STREAM_LEGACY,
        "(size_t)CU_STREAM_PER_THREAD" = STREAM_PER_THREAD,
        "CU_STREAM_NON_BLOCKING" = STREAM_NON_BLOCKING,
        "CU_STREAM_CAPTURE_MODE_RELAXED" = CAPTURE_MODE_RELAXED,
        "CU_MEMHOSTREGISTER_DEVICEMAP" = REGISTER_MAPPED,
        "CU_MEMORYTYPE_HOST" = MEMORY_HOST,
        "CU_MEMORYTYPE_DEVICE" = MEMORY_DEVICE,
        "CU_MEMORYTYPE_ARRAY" = MEMORY_ARRAY,
        "CU_MEMCPY_OPERAND_TYPE_POINTER" = OPERAND_POINTER,
        "CU_POINTER_ATTRIBUTE_MEMORY_TYPE" = POINTER_MEMORY_TYPE,
        "CU_POINTER_ATTRIBUTE_IS_MANAGED" = POINTER_IS_MANAGED,
        "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL" = POINTER_DEVICE_ORDINAL,
        "CU_POINTER_ATTRIBUTE_RANGE_START_ADDR" = POINTER_RANGE_START,
        "CU_POINTER_ATTRIBUTE_RANGE_SIZE" = POINTER_RANGE_SIZE,
        "CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS" = DEVICE_CONCURRENT_MANAGED_ACCESS,
        "CU_MEM_ALLOCATION_TYPE_PINNED" = ALLOCATION_PINNED,
        "CU_MEM_LOCATION_TYPE_DEVICE" = LOCATION_DEVICE,
        "CU_MEM_ACCESS_FLAGS_PROT_READWRITE" = ACCESS_READ_WRITE,
        "CU_LAUNCH_PARAM_END_AS_INT" = EXTRA_END,
        "CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT" = EXTRA_BUFFER_POINTER,
        "CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT" = EXTRA_BUFFER_SIZE,
        "CUPTI_ACTIVITY_KIND_KERNEL" = ACTIVITY_KERNEL,
        "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL" = ACTIVITY_CONCURRENT_KERNEL,
        "sizeof(CUDA_MEMCPY2D)" = size_of::<Copy2d>(),
        "offsetof(CUDA_MEMCPY2D, srcMemoryType)" = offset_of!(Copy2d, from.memory),
        "offsetof(CUDA_MEMCPY2D, dstY)" = offset_of!(Copy2d, to.y),
        "offsetof(CUDA_MEMCPY2D, dstHost)" = offset_of!(Copy2d, to.host),
        "offsetof(CUDA_MEMCPY2D, dstDevice)" = offset_of!(Copy2d, to.device),
        "offsetof(CUDA_MEMCPY2D, dstPitch)" = offset_of!(Copy2d, to.pitch),
        "offsetof(CUDA_MEMCPY2D, Height)" = offset_of!(Copy2d, height),
        "sizeof(CUDA_MEMCPY3D)" = size_of::<Copy3d>(),
        "sizeof(CUDA_MEMCPY3D_PEER)" = size_of::<Copy3d>(),
        "offsetof(CUDA_MEMCPY3D, srcZ)" = offset_of!(Copy3d, from.z),
        "offsetof(CUDA_MEMCPY3D, dstMemoryType)" = offset_of!(Copy3d, to.memory),
        "offsetof(CUDA_MEMCPY3D, dstDevice)" = offset_of!(Copy3d, to.device),
        "offsetof(CUDA_MEMCPY3D, dstHeight)" = offset_of!(Copy3d, to.height),
        "offsetof(CUDA_MEMCPY3D_PEER, dstPitch)" = offset_of!(Copy3d, to.pitch),
        "offsetof(CUDA_MEMCPY3D_PEER, Depth)" = offset_of!(Copy3d, depth),
        "sizeof(CUDA_MEMCPY3D_BATCH_OP)" = size_of::<BatchCopy3d>(),
        "offsetof(CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.layerHeight)" = offset_of!(BatchCopy3d, to.layer_height),
        "offsetof(CUDA_MEMCPY3D_BATCH_OP, extent)" = offset_of!(BatchCopy3d, extent),
        "offsetof(CUlaunchConfig, blockDimX)" = offset_of!(LaunchConfig, block),
        "offsetof(CUlaunchConfig, hStream)" = offset_of!(LaunchConfig, stream),
        "sizeof(CUmemAllocationProp)" = size_of::<AllocationProperties>(),
        "offsetof(CUmemAllocationProp, location)" = offset_of!(AllocationProperties, location),
        "offsetof(CUmemPoolProps, handleTypes)" = offset_of!(PoolProperties, handle_types),
        "sizeof(CUmemAccessDesc)" = size_of::<AccessDescription>(),
        "offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable)" =
            offset_of!(AllocationProperties, rdma_capable),
        "CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED" = DEVICE_RDMA_WITH_MAPPINGS,
        "CU_POINTER_ATTRIBUTE_CONTEXT" = POINTER_CONTEXT,
        "CU_POINTER_ATTRIBUTE_SYNC_MEMOPS" = POINTER_SYNCHRONOUS_COPIES,
        "CU_CTX_SYNC_MEMOPS" = CONTEXT_SYNCHRONOUS_COPIES,
        "CU_MEMCPY_SRC_ACCESS_ORDER_STREAM" = SOURCE_IN_STREAM_ORDER,
        "offsetof(CUDA_MEMCPY3D_BATCH_OP, srcAccessOrder)" = offset_of!(BatchCopy3d, order),
        "sizeof(CUmemcpyAttributes)" = size_of::<CopyAttributes>(),
        "sizeof(CUmemDecompressParams)" = size_of::<Decompression>(),
        "offsetof(CUmemDecompressParams, src)" = offset_of!(Decompression, from),
        "offsetof(CUmemDecompressParams, dst)" = offset_of!(Decompression, to),
        "CU_GRAPH_NODE_TYPE_MEMCPY" = NODE_COPY,
        "CU_GRAPH_NODE_TYPE_MEMSET" = NODE_MEMSET,
        "offsetof(CUgraphNodeParams, memcpy.copyParams)" = offset_of!(Node<CopyNode>, content.copy),
        "offsetof(CUgraphNodeParams, memset.height)" = offset_of!(Node<MemsetNode>, content.rows),
        "offsetof(CUDA_MEMSET_NODE_PARAMS, elementSize)" = offset_of!(MemsetNode, element),
        "sizeof(CUDA_MEMSET_NODE_PARAMS)" = size_of::<MemsetNode>(),
        "sizeof(CUipcMemHandle)" = size_of::<IpcHandle>(),
    ];
    facts.extend(FAULTS.into_iter().chain(BREAKDOWNS).map(|(status, name)| (name, u64::from(status))));
    let since_13_5 = facts![
        "CU_GRAPH_NODE_TYPE_MEMCPY_BATCH" = NODE_COPY_BATCH,
        "CU_GRAPH_NODE_TYPE_FABRIC_CPY_BATCH" = NODE_FABRIC_BATCH,
        "CU_FABRIC_COPY_OPERAND_TYPE_POINTER" = OPERAND_POINTER,
        "offsetof(CUgraphNodeParams, memcpyBatch.dsts)" = offset_of!(Node<CopyBatchNode>, content.to),
        "offsetof(CUgraphNodeParams, memcpyBatch.sizes)" = offset_of!(Node<CopyBatchNode>, content.sizes),
        "offsetof(CUgraphNodeParams, fabricCpyBatch.opList)" = offset_of!(Node<FabricBatchNode>, content.copies),
        "offsetof(CUDA_FABRIC_COPY_BATCH_OP, dst.op.ptr.ptr)" = offset_of!(FabricCopy, to.address),
        "offsetof(CUDA_FABRIC_COPY_BATCH_OP, size)" = offset_of!(FabricCopy, size),
        "sizeof(CUDA_FABRIC_COPY_BATCH_OP)" = size_of::<FabricCopy>(),
    ];
    let mut compiler = Command::new("gcc")
        .args(["-fsyntax-only", "-xc", "-includestddef.h", "-includecuda.h", "-includecupti.h", "-", "-I"])
        .arg(std::env::var_os("CUDA_INCLUDE").expect("CUDA_INCLUDE"))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    for (version, facts) in [(0, facts), (13050, since_13_5)] {
        for (theirs, ours) in facts {
            let assertion = format!("_Static_assert({theirs} == {ours}, \"{theirs}\");");
            writeln!(compiler.stdin.as_ref().unwrap(), "#if CUDA_VERSION >= {version}\n{assertion}\n#endif").unwrap();
        }
    }
    assert!(compiler.wait().unwrap().success());
}
