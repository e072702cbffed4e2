#!/bin/sh
# Let a sandbox's user change Debian's files, so that apt works with no privilege. The base image runs this last.
set -eu

# Every sandbox is in this group, whatever its uid. workspaces/agent/runtimes/base.py names it too.
group=61000

ln -s /notebooks /content     # where Colab's notebooks expect to be
ln -s /notebooks /home/jovyan # and Binder's

# A package's services are not started, and no question is asked.
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
cat > /etc/apt/apt.conf.d/90podbay << 'END'
APT::Sandbox::User "root";
APT::Get::Assume-Yes "true";
APT::Install-Recommends "false";
APT::Keep-Downloaded-Packages "false";
Acquire::Retries "3";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
Dpkg::Options { "--force-confdef"; "--force-confold"; };
Dpkg::Use-Pty "false";
END

find /etc /home /media /mnt /root /run /srv /usr /var -xdev ! -type l \
    ! -path /etc/hosts ! -path /etc/hostname ! -path /etc/resolv.conf \
    -exec chgrp "$group" {} + -exec chmod g=u,ug-s {} +

# Sticky, so that the SDK and the toolkit cannot be renamed.
chgrp "$group" /opt
chmod 1775 /opt
