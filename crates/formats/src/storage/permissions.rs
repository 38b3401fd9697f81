//! Giving a new local file or folder the access rules of the one that it replaces.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::Path,
};

use rustix::fs::{XattrFlags, getxattr, setxattr};

const ACCESS_LIST: &str = "system.posix_acl_access";
/// All but set-user-id.
const MODE_BITS: u32 = 0o3777;
const GROUP_BITS: u32 = 0o070;

/// Gives `new` the mode, the access list, the group and, where this process may, the owner of
/// `old`.
pub(crate) fn copy_permissions(old: &Path, new: &Path) -> io::Result<()> {
    let before = fs::metadata(old)?;
    let now = fs::metadata(new)?;
    let mut mode = before.mode() & MODE_BITS;
    if before.gid() != now.gid() && chown(new, None, Some(before.gid())).is_err() {
        // Another group must not gain what the old one had.
        mode &= !GROUP_BITS | (mode << 3);
    }
    let mut list = vec![0; 4096];
    if let Ok(length) = getxattr(old, ACCESS_LIST, &mut list[..]) {
        setxattr(new, ACCESS_LIST, &list[..length], XattrFlags::empty())?;
    }
    if mode != now.mode() & MODE_BITS {
        fs::set_permissions(new, fs::Permissions::from_mode(mode))?;
    }
    if before.uid() != now.uid() {
        // Only root may give a file away.
        let _ = chown(new, Some(before.uid()), None);
    }
    Ok(())
}
