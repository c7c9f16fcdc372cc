// Generated from megenginelite.h by `scripts/check-bindings --update`.

pub const MEG_VERSION_MAJOR: u32 = 0;
pub const MEG_VERSION_MINOR: u32 = 1;
pub const MEG_VERSION_PATCH: u32 = 0;
pub const MEG_MAX_RANK: u32 = 8;
pub const MEG_MAX_THREADS: u32 = 1024;
pub const MEG_MESSAGE_SIZE: u32 = 512;
pub type meg_status = i32;
pub const MEG_OK: _bindgen_ty_1 = 0;
pub const MEG_ERR_INVALID_ARGUMENT: _bindgen_ty_1 = 1;
pub const MEG_ERR_UNSUPPORTED: _bindgen_ty_1 = 2;
pub const MEG_ERR_WORKSPACE: _bindgen_ty_1 = 3;
pub const MEG_ERR_INDEX: _bindgen_ty_1 = 4;
pub const MEG_ERR_OUT_OF_MEMORY: _bindgen_ty_1 = 5;
pub const MEG_ERR_UNAVAILABLE: _bindgen_ty_1 = 6;
pub const MEG_ERR_DEVICE: _bindgen_ty_1 = 7;
pub type _bindgen_ty_1 = i32;
pub type meg_dtype = i32;
pub const MEG_DTYPE_F32: _bindgen_ty_2 = 1;
pub const MEG_DTYPE_F16: _bindgen_ty_2 = 2;
pub const MEG_DTYPE_BF16: _bindgen_ty_2 = 3;
pub const MEG_DTYPE_F64: _bindgen_ty_2 = 4;
pub const MEG_DTYPE_I8: _bindgen_ty_2 = 5;
pub const MEG_DTYPE_I16: _bindgen_ty_2 = 6;
pub const MEG_DTYPE_I32: _bindgen_ty_2 = 7;
pub const MEG_DTYPE_I64: _bindgen_ty_2 = 8;
pub const MEG_DTYPE_U8: _bindgen_ty_2 = 9;
pub const MEG_DTYPE_U16: _bindgen_ty_2 = 10;
pub const MEG_DTYPE_U32: _bindgen_ty_2 = 11;
pub const MEG_DTYPE_U64: _bindgen_ty_2 = 12;
pub const MEG_DTYPE_BOOL: _bindgen_ty_2 = 13;
pub const MEG_DTYPE_QINT8: _bindgen_ty_2 = 14;
pub const MEG_DTYPE_QUINT8: _bindgen_ty_2 = 15;
pub const MEG_DTYPE_QINT32: _bindgen_ty_2 = 16;
pub type _bindgen_ty_2 = i32;
pub type meg_device_type = i32;
pub const MEG_DEVICE_CPU: _bindgen_ty_3 = 1;
pub const MEG_DEVICE_CUDA: _bindgen_ty_3 = 2;
pub type _bindgen_ty_3 = i32;
pub type meg_backend = i32;
pub const MEG_BACKEND_CPU: _bindgen_ty_4 = 0;
pub const MEG_BACKEND_NAIVE: _bindgen_ty_4 = 1;
pub const MEG_BACKEND_CUDA: _bindgen_ty_4 = 2;
pub type _bindgen_ty_4 = i32;
pub type meg_isa = i32;
pub const MEG_ISA_AUTO: _bindgen_ty_5 = 0;
pub const MEG_ISA_PORTABLE: _bindgen_ty_5 = 1;
pub const MEG_ISA_AVX2: _bindgen_ty_5 = 2;
pub const MEG_ISA_AVX512: _bindgen_ty_5 = 3;
pub const MEG_ISA_NEON: _bindgen_ty_5 = 4;
pub type _bindgen_ty_5 = i32;
pub type meg_engine = i32;
pub const MEG_ENGINE_NATIVE: _bindgen_ty_6 = 0;
pub const MEG_ENGINE_CUDNN: _bindgen_ty_6 = 1;
pub type _bindgen_ty_6 = i32;
pub type meg_memcpy_kind = i32;
pub const MEG_MEMCPY_HOST_TO_DEVICE: _bindgen_ty_7 = 1;
pub const MEG_MEMCPY_DEVICE_TO_HOST: _bindgen_ty_7 = 2;
pub const MEG_MEMCPY_DEVICE_TO_DEVICE: _bindgen_ty_7 = 3;
pub type _bindgen_ty_7 = i32;
unsafe extern "C" {
    pub fn meg_version() -> i32;
}
unsafe extern "C" {
    pub fn meg_status_name(status: meg_status) -> *const ::core::ffi::c_char;
}
unsafe extern "C" {
    pub fn meg_dtype_name(dtype: meg_dtype) -> *const ::core::ffi::c_char;
}
unsafe extern "C" {
    pub fn meg_dtype_size(dtype: meg_dtype) -> usize;
}
unsafe extern "C" {
    pub fn meg_isa_name(isa: meg_isa) -> *const ::core::ffi::c_char;
}
unsafe extern "C" {
    pub fn meg_isa_available(isa: meg_isa) -> i32;
}
unsafe extern "C" {
    pub fn meg_cuda_device_count() -> i32;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct meg_tensor {
    pub struct_size: u32,
    pub dtype: meg_dtype,
    pub data: *mut ::core::ffi::c_void,
    pub device_type: meg_device_type,
    pub device_id: i32,
    pub rank: i32,
    pub zero_point: i32,
    pub scale: f64,
    pub shape: [i64; 8usize],
    pub strides: [i64; 8usize],
}
unsafe extern "C" {
    pub fn meg_tensor_init(tensor: *mut meg_tensor, struct_size: usize);
}
#[repr(C)]
#[derive(Debug)]
pub struct meg_handle {
    _unused: [u8; 0],
}
pub type meg_task_fn = ::core::option::Option<
    unsafe extern "C" fn(argument: *mut ::core::ffi::c_void, index: i32),
>;
pub type meg_parallel_for_fn = ::core::option::Option<
    unsafe extern "C" fn(
        context: *mut ::core::ffi::c_void,
        count: i32,
        task: meg_task_fn,
        argument: *mut ::core::ffi::c_void,
    ),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct meg_handle_options {
    pub struct_size: u32,
    pub backend: meg_backend,
    pub threads: i32,
    pub isa: meg_isa,
    pub device_id: i32,
    pub borrow_stream: i32,
    pub stream: *mut ::core::ffi::c_void,
    pub parallel_for: meg_parallel_for_fn,
    pub parallel_for_context: *mut ::core::ffi::c_void,
}
unsafe extern "C" {
    pub fn meg_handle_options_init(options: *mut meg_handle_options, struct_size: usize);
}
unsafe extern "C" {
    pub fn meg_handle_create(
        options: *const meg_handle_options,
        handle: *mut *mut meg_handle,
        message: *mut ::core::ffi::c_char,
        message_size: usize,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_handle_destroy(handle: *mut meg_handle);
}
unsafe extern "C" {
    pub fn meg_handle_warm_up(handle: *mut meg_handle, engine: meg_engine) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_handle_last_error(
        handle: *const meg_handle,
    ) -> *const ::core::ffi::c_char;
}
unsafe extern "C" {
    pub fn meg_handle_last_kernel(handle: *mut meg_handle) -> *const ::core::ffi::c_char;
}
unsafe extern "C" {
    pub fn meg_handle_threads(handle: *const meg_handle) -> i32;
}
unsafe extern "C" {
    pub fn meg_handle_isa(handle: *const meg_handle) -> meg_isa;
}
unsafe extern "C" {
    pub fn meg_handle_stream(handle: *const meg_handle) -> *mut ::core::ffi::c_void;
}
unsafe extern "C" {
    pub fn meg_tensor_dense(
        handle: *mut meg_handle,
        data: *mut ::core::ffi::c_void,
        dtype: meg_dtype,
        rank: i32,
        shape: *const i64,
        tensor: *mut meg_tensor,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_alloc(
        handle: *mut meg_handle,
        bytes: usize,
        pointer: *mut *mut ::core::ffi::c_void,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_free(
        handle: *mut meg_handle,
        pointer: *mut ::core::ffi::c_void,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_memcpy(
        handle: *mut meg_handle,
        destination: *mut ::core::ffi::c_void,
        source: *const ::core::ffi::c_void,
        bytes: usize,
        kind: meg_memcpy_kind,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_memset(
        handle: *mut meg_handle,
        destination: *mut ::core::ffi::c_void,
        value: u8,
        bytes: usize,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_synchronize(handle: *mut meg_handle) -> meg_status;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct meg_softmax_options {
    pub struct_size: u32,
    pub axis: i32,
    pub log: i32,
    pub engine: meg_engine,
    pub scale: f64,
}
unsafe extern "C" {
    pub fn meg_softmax_options_init(
        options: *mut meg_softmax_options,
        struct_size: usize,
    );
}
unsafe extern "C" {
    pub fn meg_softmax_layout(
        handle: *mut meg_handle,
        x: *const meg_tensor,
        options: *const meg_softmax_options,
        y: *mut meg_tensor,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_softmax_workspace_size(
        handle: *mut meg_handle,
        x: *const meg_tensor,
        y: *const meg_tensor,
        options: *const meg_softmax_options,
        bytes: *mut usize,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_softmax(
        handle: *mut meg_handle,
        x: *const meg_tensor,
        y: *const meg_tensor,
        options: *const meg_softmax_options,
        workspace: *mut ::core::ffi::c_void,
        workspace_bytes: usize,
    ) -> meg_status;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct meg_softmax_backward_options {
    pub struct_size: u32,
    pub axis: i32,
    pub log: i32,
    pub engine: meg_engine,
    pub scale: f64,
}
unsafe extern "C" {
    pub fn meg_softmax_backward_options_init(
        options: *mut meg_softmax_backward_options,
        struct_size: usize,
    );
}
unsafe extern "C" {
    pub fn meg_softmax_backward_layout(
        handle: *mut meg_handle,
        y: *const meg_tensor,
        dy: *const meg_tensor,
        options: *const meg_softmax_backward_options,
        dx: *mut meg_tensor,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_softmax_backward_workspace_size(
        handle: *mut meg_handle,
        y: *const meg_tensor,
        dy: *const meg_tensor,
        dx: *const meg_tensor,
        options: *const meg_softmax_backward_options,
        bytes: *mut usize,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_softmax_backward(
        handle: *mut meg_handle,
        y: *const meg_tensor,
        dy: *const meg_tensor,
        dx: *const meg_tensor,
        options: *const meg_softmax_backward_options,
        workspace: *mut ::core::ffi::c_void,
        workspace_bytes: usize,
    ) -> meg_status;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct meg_argsort_options {
    pub struct_size: u32,
    pub axis: i32,
    pub descending: i32,
    pub index_dtype: meg_dtype,
}
unsafe extern "C" {
    pub fn meg_argsort_options_init(
        options: *mut meg_argsort_options,
        struct_size: usize,
    );
}
unsafe extern "C" {
    pub fn meg_argsort_layout(
        handle: *mut meg_handle,
        x: *const meg_tensor,
        options: *const meg_argsort_options,
        values: *mut meg_tensor,
        indices: *mut meg_tensor,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_argsort_workspace_size(
        handle: *mut meg_handle,
        x: *const meg_tensor,
        values: *const meg_tensor,
        indices: *const meg_tensor,
        options: *const meg_argsort_options,
        bytes: *mut usize,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_argsort(
        handle: *mut meg_handle,
        x: *const meg_tensor,
        values: *const meg_tensor,
        indices: *const meg_tensor,
        options: *const meg_argsort_options,
        workspace: *mut ::core::ffi::c_void,
        workspace_bytes: usize,
    ) -> meg_status;
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct meg_argsort_backward_options {
    pub struct_size: u32,
    pub axis: i32,
}
unsafe extern "C" {
    pub fn meg_argsort_backward_options_init(
        options: *mut meg_argsort_backward_options,
        struct_size: usize,
    );
}
unsafe extern "C" {
    pub fn meg_argsort_backward_layout(
        handle: *mut meg_handle,
        dy: *const meg_tensor,
        indices: *const meg_tensor,
        n: i64,
        options: *const meg_argsort_backward_options,
        dx: *mut meg_tensor,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_argsort_backward_workspace_size(
        handle: *mut meg_handle,
        dy: *const meg_tensor,
        indices: *const meg_tensor,
        dx: *const meg_tensor,
        options: *const meg_argsort_backward_options,
        bytes: *mut usize,
    ) -> meg_status;
}
unsafe extern "C" {
    pub fn meg_argsort_backward(
        handle: *mut meg_handle,
        dy: *const meg_tensor,
        indices: *const meg_tensor,
        dx: *const meg_tensor,
        options: *const meg_argsort_backward_options,
        workspace: *mut ::core::ffi::c_void,
        workspace_bytes: usize,
    ) -> meg_status;
}
