# Programs with a known bug each; docs/gallery.md shows how to provoke them.
# They are run through the command, so a build of the library alone leaves them out.
if HAVE_CLI
noinst_PROGRAMS += gallery/datagram_order gallery/early_reply gallery/early_reuse gallery/resend_twice
noinst_LIBRARIES += gallery/libside.a
gallery_libside_a_SOURCES = gallery/side.c gallery/side.h
gallery_datagram_order_LDADD = gallery/libside.a $(VERBS_LIBS)
gallery_early_reply_LDADD = gallery/libside.a $(VERBS_LIBS)
gallery_early_reuse_LDADD = gallery/libside.a $(VERBS_LIBS)
gallery_resend_twice_LDADD = gallery/libside.a $(VERBS_LIBS)

if HAVE_UCX
noinst_PROGRAMS += gallery/ucx_qpn_reuse
gallery_ucx_qpn_reuse_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS)
gallery_ucx_qpn_reuse_LDADD = $(UCX_LIBS)
endif

if HAVE_OFI
noinst_PROGRAMS += gallery/rxm_reconnect
gallery_rxm_reconnect_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS)
gallery_rxm_reconnect_LDADD = $(OFI_LIBS)
endif
endif
