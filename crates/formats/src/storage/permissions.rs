//! Giving a new local file or folder the access rules of the one that it replaces.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::Path,
};

use rustix::fs::{XattrFlags, getxattr, setxattr};

const ACCESS_LIST: &str = "system.posix_acl_access";
/// The bits of a mode that are copied: all but set-user-id.
const MODE_BITS: u32 = 0o3777;
const GROUP_BITS: u32 = 0o070;

/// Gives `new` the mode, the access list, the group and, where this process may, the owner of
/// `old`.
pub(crate) fn copy_permissions(old: &Path, new: &Path) -> io::Result<()> {
    let old_metadata = fs::metadata(old)?;
    let new_metadata = fs::metadata(new)?;

    let mut mode = old_metadata.mode() & MODE_BITS;
    if old_metadata.gid() != new_metadata.gid()
        && chown(new, None, Some(old_metadata.gid())).is_err()
    {
        // Another group must not gain what the old one had.
        mode &= !GROUP_BITS | (mode << 3);
    }

    let mut list = vec![0; 4096];
    if let Ok(length) = getxattr(old, ACCESS_LIST, &mut list[..]) {
        setxattr(new, ACCESS_LIST, &list[..length], XattrFlags::empty())?;
    }
    if mode != new_metadata.mode() & MODE_BITS {
        fs::set_permissions(new, fs::Permissions::from_mode(mode))?;
    }

    if old_metadata.uid() != new_metadata.uid() {
        // Only root may give a file away.
        let _ = chown(new, Some(old_metadata.uid()), None);
    }
    Ok(())
}
